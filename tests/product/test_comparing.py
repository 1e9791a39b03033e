import itertools
import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow._tasks.classification import Classification
from hedgerow._tasks.hyperedge_prediction import member_sets
from hedgerow_cli import main

AWKWARD = "=1+1|<b>$x_$&\\\n"
BASELINES = ["mlp", "linear", "trees"]


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    classes = (np.arange(90) % 3 == 0).astype(int)
    nodes = hedgerow.Table(90, features=random.normal(size=(90, 4)) + classes[:, None], labels=classes)
    return hedgerow.Hypergraph(np.arange(180) // 3, np.r_[:90, random.permutation(90)], nodes=nodes)


@pytest.fixture
def compare(data, tmp_path):
    def run(models=("mlp",), store=data, **options):
        return hedgerow.compare(store, models, out=tmp_path, **{"seeds": 2, "epochs": 3, **options})

    return run


def test_every_row_is_scored_on_the_first_rows_splits(compare, data):
    shares = (0.4, 0.2, 0.4)
    result = compare({"first": {"model": "alldeepsets", "shares": shares}, "other": {"model": "mlp", "seed": 9}})
    scores = {name: rows["test_micro_f1"].tolist() for name, rows in result.runs.groupby("model")}
    alone = [hedgerow.train(data, model="mlp", epochs=3, shares=shares, seed=seed) for seed in (0, 1)]
    expected = [run.metrics["test"]["micro_f1"] for run in alone]
    assert scores["other"] == scores["mlp"] == expected
    assert scores["majority class"] == [np.mean(data.nodes.labels.codes[run.split == 2] == 0) for run in alone]
    assert f"{np.mean(expected):.4f} ± {np.std(expected, ddof=1):.4f}" in result.markdown()


def test_memory_is_that_of_each_model(compare):
    memory = compare({"wide": {"model": "mlp", "width": 512, "layers": 2}}, seeds=1).runs["memory_mb"]
    # Weights, gradients and Adam's two moments of the 512 × 512 layer take 1 MB each.
    assert memory[0] > 4
    assert 0 < memory[1] < 1
    assert memory[2:].isna().all()


def test_a_second_call_does_only_what_is_left(compare):
    epochs = []

    def stop_in_the_second_seed(state):
        epochs.append(state.epoch)
        if len(epochs) == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(on_epoch=stop_in_the_second_seed)
    assert compare(seeds=3, on_epoch=stop_in_the_second_seed).summary["runs"].tolist() == [3, 3, 3, 3]
    one_seed = [1, 2, 3, 1, 1]  # an estimator's fit is one epoch
    assert epochs == [*one_seed, 1, *one_seed, *one_seed]
    with pytest.raises(hedgerow.HedgerowError, match="mlp:epochs = 3, not 4"):
        compare(epochs=4)


def test_force_discards_the_runs_and_nothing_beside_them(compare, tmp_path):
    compare()
    (tmp_path / "runs" / "mine.json").write_text("{}")
    epochs = []
    compare(epochs=1, seeds=1, force=True, on_epoch=epochs.append)
    assert len(epochs) == 3
    assert len(list(tmp_path.glob("runs/*.json"))) == 4


def test_a_folder_with_all_results_in_one_file_is_taken_up(compare, tmp_path):
    before = compare(["hgnn"], seeds=1)
    runs = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*.json")]
    older = [{key: run[key] for key in run if key not in ("constant", "settings")} for run in runs]
    (tmp_path / "results.json").write_text(json.dumps({"runs": older}))
    shutil.rmtree(tmp_path / "runs")
    epochs = []
    after = compare(["hgnn"], seeds=1, on_epoch=epochs.append)
    assert len(epochs) == 5  # those of the baselines
    assert after.runs["test_micro_f1"].equals(before.runs["test_micro_f1"])


def test_baselines_are_the_models_that_say_so_themselves(compare):
    class Heir(hedgerow.find("models", "mlp")):
        pass

    class Declared(Heir):
        is_baseline = True

    presets = {f"{name}:default": lambda store, level: {} for name in ("heir", "declared")}
    hedgerow.register("mine", models={"heir": Heir, "declared": Declared}, presets=presets)
    try:
        assert compare(["hgnn"], seeds=1).runs["model"].tolist() == ["hgnn", *BASELINES, "declared", "majority class"]
    finally:
        hedgerow.unregister("mine")


@pytest.mark.parametrize(
    "shared",
    [{"preset": "paper"}, {"layers": 1, "transforms": "sizes", "lr": 0.1, "blend": "trees"}, {"batch_size": 16}],
)
def test_the_estimators_score_as_they_do_alone_whatever_the_networks_are_given(compare, data, shared):
    runs = compare(["hmp"], seeds=1, settings={**shared, "trees:leaves": 2}).runs.set_index("model")
    assert runs.index.tolist() == ["hmp", *BASELINES, "majority class"]
    for model, own in (("linear", {}), ("trees", {"leaves": 2})):
        assert runs["test_macro_f1"][model] == hedgerow.train(data, model=model, **own).metrics["test"]["macro_f1"]


@pytest.fixture
def timed():
    random, ticket = np.random.default_rng(0), np.arange(360) // 3
    account = ticket % 8 * 6 + np.concatenate([random.permutation(6)[:3] for _ in range(120)])
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(ticket // 6, "D")
    table = pd.DataFrame({"ticket": ticket, "account": account, "day": day, "role": account % 2})
    return hedgerow.load(table, hyperedge="ticket", node="account", label="role")


def test_the_estimators_keep_the_clock(compare, timed, tmp_path):
    runs = compare(store=timed, seeds=1).runs.set_index("model")
    assert (runs["test_micro_f1"][["linear", "trees"]] > 0.9).all()
    assert {json.loads(path.read_text())["settings"]["time"] for path in tmp_path.glob("runs/*.json")} == {"day"}


def test_a_task_without_an_objective_has_no_estimators(compare, caplog):
    class Own(Classification):
        objective = None

    hedgerow.register("mine", tasks={"own": partial(Own, "node")})
    try:
        assert compare(task="own", seeds=1).runs["model"].tolist() == ["mlp", "majority class"]
    finally:
        hedgerow.unregister("mine")
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_folder_from_before_the_estimators_gains_them(compare, monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("linear", "trees"):
            patch.setattr(hedgerow.find("models", name), "is_baseline", False)
        assert compare(seeds=1).runs["model"].tolist() == ["mlp", "majority class"]
    epochs = []
    assert compare(seeds=1, on_epoch=epochs.append).runs["model"].tolist() == [*BASELINES, "majority class"]
    assert len(epochs) == 2


def test_a_run_that_diverges_is_counted(compare):
    assert "| wild | 0 (2 diverged) | – |" in compare({"wild": {"model": "mlp", "lr": 1e30}}).markdown()


def test_names_stay_text_in_every_table(compare, tmp_path):
    compare({AWKWARD: {"model": "mlp"}}, seeds=1)
    assert r"| =1+1\|\<b\>\$x\_\$\&\\\\n | 1 |" in (tmp_path / "comparison.md").read_text()
    latex = r"=1+1\textbar{}\textless{}b\textgreater{}\$x\_\$\&\textbackslash{}\textbackslash{}n & 1 &"
    assert latex in (tmp_path / "comparison.tex").read_text()
    for name in ("comparison.csv", "runs.csv"):
        assert pd.read_csv(tmp_path / name)["model"][0] == f"'{AWKWARD}"


def test_the_constant_of_regression_is_the_training_mean(compare, data):
    values = np.arange(90.0) ** 2
    store = data.replace("node", labels=values)
    row, split = compare(store=store, task="regression", seeds=1).runs.iloc[-1], hedgerow.split(store, "node")
    assert row["model"] == "best constant"
    assert row["test_mae"] == pytest.approx(np.abs(values[split == 2] - values[split == 0].mean()).mean(), rel=1e-4)


def test_the_constant_of_multi_label_is_the_classes_that_most_items_have(compare, data):
    store = data.replace("node", labels=np.array(["a;b", "a;c"])[data.nodes.labels.codes])
    row, split = compare(store=store, task="multi-label", seeds=1).runs.iloc[-1], hedgerow.split(store, "node")
    assert row["test_exact_match"] == np.mean(data.nodes.labels.codes[split == 2] == 0)


@pytest.mark.parametrize("time", ["none", "day"])
def test_hyperedge_prediction_stands_beside_common_neighbours_and_chance(compare, timed, time):
    runs = compare(store=timed, task="hyperedge-prediction", time=time, seeds=1).runs
    assert runs["model"].tolist() == ["mlp", "common neighbours", "chance"]
    assert runs["test_auroc"][1] > 0.95
    assert runs["test_auroc"][2] == 0.5


def test_validation_picks_the_form_of_a_tasks_own_rule(compare):
    class Own(Classification):
        objective, calls = None, itertools.count()

        def references(self, query):
            """The second form is right on validation, which is asked first, and wrong on test."""
            right = self.as_inputs(query.targets)
            return {"rule": [right, -right] if next(self.calls) else [-right, right]}

    hedgerow.register("mine", tasks={"own": partial(Own, "node")})
    try:
        row = compare(task="own", seeds=1).runs.iloc[1]
    finally:
        hedgerow.unregister("mine")
    assert (row["model"], row["valid_micro_f1"], row["test_micro_f1"]) == ("rule", 1, 0)


def test_a_folder_from_before_common_neighbours_gains_them(compare, tmp_path):
    before = compare(["hgnn"], task="hyperedge-prediction", seeds=1)
    for path in tmp_path.glob("runs/*.json"):
        path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "references"}))
    epochs = []
    after = compare(["hgnn"], task="hyperedge-prediction", seeds=1, on_epoch=epochs.append)
    assert len(epochs) == 3  # those of the baseline
    assert after.runs["test_auroc"].equals(before.runs["test_auroc"])


def test_common_neighbours_are_left_out_where_the_pairs_are_too_many(compare, monkeypatch, caplog):
    monkeypatch.setattr(member_sets, "_MOST_PAIRS", 10)
    runs = compare(task="hyperedge-prediction", seeds=1, settings={"task.overlap": False}).runs
    assert runs["model"].tolist() == ["mlp", "chance"]
    assert "Left out the task's reference scores" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["mlp", "hpm"]}, "Did you mean 'hmp'"),
        ({"settings": {"hmp:layers": 1}}, "'hmp', which is not compared"),
        ({"settings": {"mlp:split": "stratified"}}, "one split for all"),
        ({"shares": (0.8, 0.2, 0)}, "no test labels"),
        ({"seeds": 0}, "one seed"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(compare, tmp_path, options, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        compare(**options)
    assert not list(tmp_path.iterdir())


def test_the_command_takes_config_files_and_settings_for_one_model(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hedgerow.save(data, "data.h5")
    (tmp_path / "own.toml").write_text('model = "alldeepsets"')
    command = "compare data.h5 --model own.toml --seeds 1 --epochs 2 --set heads=2 --set mlp:lr=1e30 --out out"
    with pytest.raises(SystemExit, match="0"):
        main(command.split())
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "out/comparison.md").read_text()
    assert "| own.toml | 1 |" in printed
    assert "| mlp | 0 (1 diverged) |" in printed
