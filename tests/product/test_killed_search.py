import re
import subprocess

import hedgerow


def test_a_killed_search_carries_on_and_its_config_reproduces_the_score(program, tmp_path):
    """The features come from `label-noise`, which reads the labels that a search otherwise hides."""
    nodes = hedgerow.Table(80, labels=[node % 2 for node in range(80)])
    data = hedgerow.Hypergraph([0] * 80, range(80), nodes=nodes, metadata={"transforms": ["label-noise"]})
    hedgerow.save(data, path := tmp_path / "data.h5")
    out, options = tmp_path / "a?b%20c", ["--model", "mlp", "--epochs", "5", "--trials", "9999"]
    with subprocess.Popen([program, "tune", path, "--out", out, *options], stderr=subprocess.PIPE, text=True) as search:
        second = next(line for line in search.stderr if line.startswith("Trial 1 "))
        search.kill()

    found = hedgerow.tune(path, out=out, model="mlp", epochs=5, trials=5)
    assert found.trials["outcome"].isin(["finished", "pruned"]).sum() >= 5
    assert f"{found.trials['score'][1]:.4f}" == re.search(r"score ([\d.]+)", second)[1]
    assert hedgerow.train(path, config=found.config).metrics["valid"]["micro_f1"] == found.score
