import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hedgerow


@pytest.fixture
def run(planted):
    return hedgerow.train(planted("incidence", signal=0.3), model="toy", epochs=4, transforms="known-labels")


def scored(run, part):
    rows = run.predict().assign(truth=run.data.table(run.level).labels.texts())
    return rows.assign(right=rows["prediction"] == rows["truth"])[rows["split"] == part]


def texts(figure):
    return [element.text for element in ElementTree.fromstring(figure._repr_svg_()).findall(".//{*}text")]


@pytest.mark.parametrize("part", ["valid", "test"])
def test_the_confusion_matrix_counts_one_part(run, part):
    axes, rows = hedgerow.figures.confusion_matrix(run, part).axes[0], scored(run, part)
    names = [label.get_text() for label in axes.get_yticklabels()]
    cells = {tuple(names[i] for i in text.get_position()): int(text.get_text()) for text in axes.texts}
    assert cells == rows.groupby(["prediction", "truth"]).size().to_dict()


def test_the_bars_of_the_classes_average_to_macro_f1(run):
    bars = hedgerow.figures.class_scores(run).axes[0].patches
    assert np.mean([bar.get_width() for bar in bars]) == pytest.approx(run.metrics["test"]["macro_f1"])


def test_calibration_bins_the_reported_probabilities(run):
    rows = scored(run, "test")
    expected = rows.groupby((rows["probability"] * 10).astype(int))[["probability", "right"]].mean()
    np.testing.assert_allclose(hedgerow.figures.calibration(run).axes[0].lines[1].get_xydata(), expected, atol=1e-6)


def test_accuracy_is_grouped_by_the_nodes_degree(run):
    rows, axes = scored(run, "test"), hedgerow.figures.scores_by_structure(run).axes[1]
    degree = rows["person"].map(run.predict()["person"].value_counts())
    spans = [[int(end) for end in label.get_text().split("\n")[0].split("–")] for label in axes.get_xticklabels()]
    assert len(spans) > 2
    expected = [rows["right"][degree.between(span[0], span[-1])].mean() for span in spans]
    np.testing.assert_allclose(axes.lines[0].get_ydata(), expected)


def test_the_drawing_shows_the_chosen_hyperedge_even_without_attention(run):
    shown = texts(hedgerow.figures.neighbourhood(run, "t0-5"))
    members = run.predict().query("team == 't0-5'")
    assert "Hyperedge t0-5" in shown
    assert {text for text in shown if re.fullmatch(r"p\d+", text or "")} == set(members["person"])
    assert {f"{row.prediction} ({row.probability:.0%})" for row in members.itertuples()} <= set(shown)
    with pytest.raises(hedgerow.HedgerowError, match="no hyperedge 'nobody'"):
        hedgerow.figures.neighbourhood(run, "nobody")


def test_rare_classes_are_pooled_and_no_item_is_lost(planted):
    data = planted("incidence").replace("incidence", labels=np.arange(600) % 200)
    run = hedgerow.train(data, model="toy", epochs=1, shares=(0.5, 0, 0.5))
    axes = hedgerow.figures.confusion_matrix(run).axes[0]
    assert axes.get_yticklabels()[-1].get_text().endswith("others")
    assert sum(int(text.get_text()) for text in axes.texts) == (run.split == 2).sum()


def test_long_names_that_differ_in_the_middle_stay_apart(planted):
    labels = [f"the department number {node % 2} of the whole company" for node in range(120)]
    run = hedgerow.train(planted("node").replace("node", labels=labels), model="toy", epochs=1)
    shown = hedgerow.figures.confusion_matrix(run).axes[0].get_yticklabels()
    assert {label.get_text()[:2] for label in shown} == {"…0", "…1"}


@pytest.mark.parametrize(
    ("task", "labels", "sections"),
    [
        ("hyperedge-classification", ["中文", "_a\x00"], "confusion classes calibration structure"),
        ("node-multi-label", ["a;b", "b"], "classes calibration structure"),
        ("node-regression", ["1.5", "7"], "errors structure"),
        ("hyperedge-prediction", ["a", "b"], "calibration structure"),
    ],
)
def test_each_task_gets_the_sections_that_suit_it(planted, tmp_path, task, labels, sections):
    data = planted(level := task.split("-")[0])
    data = data.replace(level, labels=np.array(labels, object)[data.table(level).labels.codes])
    run = hedgerow.train(data, model="toy", task=task, epochs=2)
    page = hedgerow.report(run, tmp_path / "report.html").read_text(encoding="utf-8")
    drawn = ["neighbourhood"] if task == "hyperedge-prediction" else ["importance", "neighbourhood", "explanation"]
    assert re.findall('<section id="(.*?)"', page) == ["curves", *sections.split(), *drawn, "settings"]
    assert all(f"{score:.4f}" in page for score in run.metrics["test"].values())
    assert "\x00" not in page


def test_a_run_with_nothing_held_out_has_no_scores(planted, tmp_path):
    alone = hedgerow.Hypergraph([0, 0], [0, 1], nodes=planted("node").nodes)
    run, out = hedgerow.train(alone, model="toy", epochs=1, shares=(1, 0, 0)), tmp_path / "report.html"
    with pytest.raises(hedgerow.HedgerowError, match="no test items"):
        hedgerow.report(run, out, part="test")
    assert "Nothing was held out" in hedgerow.report(run, out).read_text(encoding="utf-8")
    with pytest.raises(hedgerow.HedgerowError, match="already exists"):
        hedgerow.report(run, out)


def test_tensorboard_gets_the_history(planted, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with hedgerow.TensorBoard(tmp_path) as board:
        run = hedgerow.train(planted("node"), model="toy", epochs=3, on_epoch=board)
    events, history = reader.EventAccumulator(str(tmp_path)).Reload(), pd.DataFrame(run.history)
    for tag, column in {"train/loss": "loss", "valid/micro_f1": "valid_micro_f1"}.items():
        logged = [(event.step, event.value) for event in events.Scalars(tag)]
        np.testing.assert_allclose(logged, history[["epoch", column]], rtol=1e-6)


def test_a_missing_extra_is_named_only_when_it_is_used():
    code = """
import sys, pytest
sys.modules.update(optuna=None, matplotlib=None, tensorboard=None)
from hedgerow import *
uses = {"tune": lambda: tune("", out=""), "report": lambda: figures.calibration, "tensorboard": lambda: TensorBoard("")}
for extra, use in uses.items():
    with pytest.raises(HedgerowError, match=f"the extra .{extra}. of hedgerow-core"):
        use()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
