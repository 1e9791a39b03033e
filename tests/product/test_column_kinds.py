"""A label that only one kind of column tells is learned from a file, and predicted by the saved run."""

import numpy as np
import pandas as pd
import pytest

import hedgerow

WORDS = ["printer", "invoice", "today", "please", "again", "office", "urgent", "thanks", "order", "window"]


def text(random, is_bug):
    return " ".join([*random.choice(WORDS, 5), random.choice(["crashes", "freezes"] if is_bug else ["wish", "idea"])])


def tags(random, is_bug):
    own = random.choice(["red", "rust"] if is_bug else ["blue", "teal"])
    return "|".join(random.permutation([*random.choice(WORDS, random.integers(4), replace=False), own]))


def vector(random, is_bug):
    shift = random.normal()
    return str([round(x, 3) for x in (shift, shift + random.normal(is_bug, 0.2), random.normal())])


def customer(random, is_bug):
    return f"C{2 * random.integers(100) + is_bug}"


def tickets(cell, first, count):
    random = np.random.default_rng(first)
    is_bug = random.integers(2, size=count).tolist()
    return pd.DataFrame(
        {
            "ticket": [f"T{first + i}" for i in range(count)],
            "people": [";".join(f"p{i}" for i in random.choice(30, 2, replace=False)) for _ in is_bug],
            "about": [cell(random, flag) for flag in is_bug],
            "kind": np.where(is_bug, "bug", "request"),
        }
    )


@pytest.mark.parametrize(
    ("cell", "kind"), [(text, "text"), (tags, "tags"), (vector, "vectors"), (customer, "categories")]
)
def test_the_column_is_learned_from(cell, kind, tmp_path):
    tickets(cell, 0, 2000).to_csv(tmp_path / "old.csv", index=False)
    new = tickets(cell, 5000, 200)
    new.drop(columns="kind").to_csv(tmp_path / "new.csv", index=False)
    options = {"hyperedge": "ticket", "members": "people", "member_separator": ";", "label": "kind"}
    data = hedgerow.load(tmp_path / "old.csv", **options)
    assert f"Hyperedge features, as {kind}: 'about'." in data.metadata["notes"]
    hedgerow.train(data, out=tmp_path / "run", epochs=30, transforms=[])
    run = hedgerow.open_run(tmp_path / "run")
    assert (run.predict(tmp_path / "new.csv").prediction == new.kind).mean() > 0.9
    encoded = run.encoders.encode(hedgerow.load(tmp_path / "new.csv", like=run.data))
    assert encoded.hyperedges.features.shape == (200, run.encoders.encode(data).hyperedges.features.shape[1])


def test_whole_numbers_that_were_read_as_codes_can_be_the_clock():
    table = tickets(customer, 0, 300).assign(week_id=np.arange(300) // 20)
    data = hedgerow.load(table, hyperedge="ticket", members="people", member_separator=";", label="kind")
    assert hedgerow.kind_of(data.hyperedges.columns["week_id"]) == "categories"
    run = hedgerow.train(data, split="time:week_id", epochs=2)
    assert table.week_id[run.split == 0].max() < table.week_id[run.split == 2].min()
    assert table.week_id[run.split == 2].max() == 14
