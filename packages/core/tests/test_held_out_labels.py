"""Labels are held out as the data's blanks are, and no output holds its own item's label."""

import numpy as np
import pytest

import hedgerow

WITH_LABELS = {"model": "toy", "transforms": ("sizes", "known-labels")}


def votes(blank):
    """200 motions, on each of which all 12 members vote alike, at random."""
    line = np.random.default_rng(0).choice(["yes", "no"], 200).repeat(12)
    labels = np.where(blank, None, line)
    table = hedgerow.Table(2400, labels=labels)
    return hedgerow.Hypergraph(np.arange(2400) // 12, np.arange(2400) % 12, incidences=table), line


def divided_share(split):
    parts = [set(row) - {-1} for row in split.reshape(200, 12).tolist()]
    return np.mean([len(found) > 1 for found in parts if found])


SCATTERED = np.random.default_rng(1).random(2400) < 0.15


@pytest.mark.parametrize("settings", [{}, {"batch_size": 100}], ids=["full", "sampled"])
def test_the_test_score_is_that_of_the_blanks(settings):
    data, line = votes(SCATTERED)
    run = hedgerow.train(data, **WITH_LABELS, **settings)
    assert (run.predict(unlabelled_only=True)["prediction"].to_numpy() == line[SCATTERED]).mean() > 0.97
    assert run.metrics["test"]["micro_f1"] > 0.97
    assert hedgerow.train(data, **WITH_LABELS, split_within=0).metrics["test"]["micro_f1"] < 0.7


@pytest.mark.parametrize("method", ["random", "stratified"])
@pytest.mark.parametrize(
    ("blank", "share"),
    [
        (SCATTERED, 1),
        (np.arange(2400) < 360, 0),
        (np.arange(2400) % 500 == 0, 0),
        (SCATTERED | (np.arange(2400) < 312), 0.5),
    ],
    ids=["scattered", "whole hyperedges", "a few slips", "both"],
)
def test_hyperedges_are_divided_as_often_as_the_blanks_divide_them(blank, share, method):
    split = hedgerow.split(votes(blank)[0], "incidence", method)
    assert divided_share(split) == pytest.approx(share, abs=0.1 * bool(share))
    assert np.bincount(split[~blank]) / (~blank).sum() == pytest.approx([0.7, 0.15, 0.15], abs=0.02)


def test_a_divided_split_follows_the_ids_and_leaks_no_test_label(planted, shuffle):
    data = planted("incidence")
    labels = np.where(SCATTERED[:600], None, data.incidences.labels.texts())
    data = data.replace("incidence", labels=labels)
    run = hedgerow.train(data, **WITH_LABELS, epochs=3)
    shuffled, order = shuffle(data)
    assert (hedgerow.split(shuffled, "incidence") == run.split[order["incidence"]]).all()
    other = hedgerow.train(
        data.replace("incidence", labels=np.where(run.split == 2, "north", labels)), **WITH_LABELS, epochs=3
    )
    assert run.predict()[run.split == 2].equals(other.predict()[run.split == 2])


@pytest.mark.parametrize(
    ("labelled", "level"),
    [*((level, level) for level in hedgerow.LEVELS), ("node", "incidence"), ("incidence", "hyperedge")],
)
def test_no_vector_holds_its_own_label(planted, labelled, level):
    data = planted(labelled, signal=0)
    run = hedgerow.train(data, **WITH_LABELS, epochs=3)
    item = np.flatnonzero(run.split == 0)[0]
    flipped = data.table(labelled).labels.texts()
    flipped[item] = "north" if flipped[item] == "south" else "south"
    before, after = (run.embed(given, level=level) for given in (data, data.replace(labelled, labels=flipped)))
    changed = (before != after).any(axis=1).to_numpy()
    own = (
        item
        if level == labelled
        else data.index(level)[item]
        if labelled == "incidence"
        else data.index(labelled) == item
    )
    assert changed.any()
    assert not changed[own].any()
    assert set(np.atleast_1d(run.embed(level=level)["split"].to_numpy()[own])) == {"train"}
