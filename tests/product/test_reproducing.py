import json

import filelock
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError
from hedgerow._training.resolve import resolve

SHORT = {"models": ["hgnn"], "only": {"length": [1, 2], "heterophilic": False}, "epochs": 30, "lr": 0.02}


def study(name):
    return hedgerow.find("studies", name)()


def test_runs_what_is_left_and_writes_every_format(tmp_path):
    epochs = []
    for seeds in (1, 2, 2):
        (table,) = hedgerow.reproduce(
            "hyperchains", out=tmp_path, seeds=seeds, on_epoch=epochs.append, **SHORT
        ).values()
    assert len(epochs) == 2 * 2 * 30
    assert {path.name for path in tmp_path.glob("*.*")} == {f"hyperchains.{end}" for end in ("md", "csv", "tex", "pdf")}

    cells = pd.read_csv(tmp_path / "hyperchains.csv")
    assert cells["runs"].value_counts().to_dict() == {0: 198, 2: 2}
    records = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*.json")]
    scores = [100 * record["test"]["micro_f1"] for record in records if record["options"]["length"] == 2]
    assert cells.query("runs > 0 and column == 2")["micro_f1"].item() == pytest.approx(sum(scores) / 2)
    assert "| hgnn | 100.0 ± 0.0 ×2† |" in table.markdown()
    assert "† With epochs=30, lr=0.02: hgnn on hyperchains." in table.markdown()
    assert "ed-hnn" not in table.markdown()
    assert "ed-hnn" in (tmp_path / "hyperchains.md").read_text()


def test_a_plugins_study_runs_what_no_other_process_has_claimed(tmp_path):
    cell = hedgerow.Cell("hgnn", "short", "hgnn", "hyperchains", options={"length": 1}, published={"micro_f1": 99})
    hedgerow.register("mine", studies={"mine": lambda: hedgerow.Study("Mine", [cell], seeds=2)})
    # Folders are taken up by these names, so they must not change.
    first, second = (f"hyperchains_hgnn_073d5179_{seed}.json" for seed in (0, 1))
    try:
        with filelock.FileLock(tmp_path / "runs" / ".claims" / first):
            found = hedgerow.reproduce("mine", out=tmp_path, epochs=1)
    finally:
        hedgerow.unregister("mine")
    assert [path.name for path in tmp_path.glob("runs/*.json")] == [second]
    assert "×1† (99)" in found["mine"].markdown()


def test_a_cell_never_mixes_settings(tmp_path):
    hedgerow.reproduce("hyperchains", out=tmp_path, seeds=2, **SHORT | {"epochs": 1})
    with pytest.raises(HedgerowError, match=r"holds hgnn on hyperchains with epochs=1, lr=0\.02"):
        hedgerow.reproduce("hyperchains", out=tmp_path, seeds=3, **SHORT | {"epochs": 2})
    found = hedgerow.reproduce("hyperchains", out=tmp_path, seeds=1, force=True, **SHORT | {"epochs": 2})
    assert found["hyperchains"].cells["runs"].sum() == 2


def test_the_command_prints_published_figures_and_leaves_the_rest_empty(cli, tmp_path):
    cli(f"reproduce nodes incidences hypergt-ablation --seeds 0 --out {tmp_path}")
    assert "| hmp | (84.61) | (73.82) | (80.35) |" in (tmp_path / "nodes.md").read_text()
    assert r"conhd & (74.9 / 69.5) & (62 / 60.4)" in (tmp_path / "incidences.tex").read_text()
    assert "Did you mean 'nodes'?" in cli(f"reproduce node --out {tmp_path}", code=2).stderr
    assert "Choose from: 1, 2, 3" in cli(f"reproduce hyperchains --only width=7 --out {tmp_path}", code=2).stderr
    assert "Did you mean 'cora'?" in cli(f"reproduce nodes --dataset kora --out {tmp_path}", code=2).stderr


def test_a_missing_dataset_leaves_its_cells_empty(tmp_path, monkeypatch, caplog):
    def refuse(name, **options):
        raise HedgerowError(f"Cannot download {name}.")

    monkeypatch.setattr("hedgerow._lab.reproduce.load", refuse)
    found = hedgerow.reproduce("nodes", out=tmp_path, datasets=["yelp"])
    assert not found["nodes"].cells["runs"].any()
    assert caplog.text.count("Cannot download yelp") == 1


def test_the_tables_name_every_model_and_only_real_settings():
    assert {cell.model for cell in study("nodes").cells} == set(hedgerow.plugins("models")) - {"linear", "trees"}
    data = hedgerow.load("hyperchains", chains=4)
    cells = [cell for name in hedgerow.plugins("studies") for cell in study(name).cells]
    assert {cell.dataset for cell in cells} <= set(hedgerow.plugins("datasets"))
    for model, settings in {(cell.model, tuple(cell.settings.items())) for cell in cells}:
        resolved = resolve(data, {"model": model, "preset": "paper", **dict(settings)}).flat()
        assert all(resolved[key] == value for key, value in settings)


@pytest.mark.parametrize("cell", study("hyperchains-cost").cells[:3], ids=lambda cell: cell.model)
def test_the_timed_models_have_about_50_000_weights(cell):
    data = hedgerow.load("hyperchains", length=10, chains=4)
    run = hedgerow.train(data, model=cell.model, preset="paper", settings=cell.settings, epochs=1)
    assert 45_000 < sum(weight.numel() for weight in run.network.parameters()) < 56_000


@pytest.mark.parametrize("name", ["nodes.csv", "nodes.md", "nodes.pdf"])
def test_a_users_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("node,team")
    with pytest.raises(hedgerow.HedgerowError, match=f"{name}. Pass --force"):
        hedgerow.reproduce("nodes", out=tmp_path, seeds=0)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "node,team")]
