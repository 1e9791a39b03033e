"""What the readers record or repair, seen through training and prediction."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import hedgerow

KEYS = ["hyperedge", "node"]


@pytest.fixture(scope="module")
def crews():
    rows = [(crew, (crew + step) % 9, step == 0) for crew in range(40) for step in (0, 1, 3)]
    return pd.DataFrame(rows, columns=[*KEYS, "lead"]).sample(frac=1, random_state=0)


def test_predictions_join_the_frames_that_they_are_about(crews, tmp_path):
    old, new = crews[crews.hyperedge < 36], crews[crews.hyperedge >= 36]
    hedgerow.train(hedgerow.load(old, label="lead"), epochs=1, out=tmp_path / "run")
    run = hedgerow.open_run(tmp_path / "run")
    unlabelled = new.drop(columns="lead").set_axis([0, 1] * 6)
    for frame, found in ((old, run.predict()), (new, run.predict(new)), (unlabelled, run.predict(unlabelled))):
        pd.testing.assert_frame_equal(found[KEYS], frame[KEYS])
        assert frame.assign(p=found.prediction).p.dtype == bool
        assert len(frame.merge(found, on=KEYS)) == len(frame)
    pd.testing.assert_frame_equal(run.embed(new)[KEYS], new[KEYS])


def test_only_the_blanks_are_filled(crews):
    frame = crews.astype({"lead": "boolean"})
    frame.loc[frame.hyperedge >= 36, "lead"] = None
    found = hedgerow.train(hedgerow.load(frame, label="lead"), epochs=1).predict(unlabelled_only=True)
    pd.testing.assert_frame_equal(found[KEYS], frame[frame.lead.isna()][KEYS])
    assert frame.lead.fillna(found.prediction).notna().all()


def test_next_weeks_utf8_file_keeps_its_names(crews, tmp_path):
    frame = crews.assign(node="José " + crews.node.astype(str))
    frame[frame.hyperedge < 36].to_csv(tmp_path / "old.csv", index=False, encoding="cp1252")
    (new := frame[frame.hyperedge >= 36]).to_csv(tmp_path / "new.csv", index=False)
    run = hedgerow.train(hedgerow.load(tmp_path / "old.csv", label="lead", encoding="cp1252"), epochs=1)
    assert list(run.predict(tmp_path / "new.csv").node) == list(new.node)


def test_a_list_in_hif_is_a_set_of_classes(crews, tmp_path):
    edges = [{"edge": crew, "attrs": {"tags": [["red"], ["blue"], ["red", "blue"]][crew % 3]}} for crew in range(40)]
    incidences = crews[KEYS].rename(columns={"hyperedge": "edge"}).to_dict("records")
    (tmp_path / "t.hif").write_text(json.dumps({"edges": edges, "incidences": incidences}))
    run = hedgerow.train(hedgerow.load(tmp_path / "t.hif", hyperedge_label="tags"), task="multi-label", epochs=1)
    assert list(run.predict(all_probabilities=True).filter(like="[")) == ["probability[blue]", "probability[red]"]


def test_masks_are_the_runs_split():
    node = torch.arange(30)
    masks = {"train_mask": node < 6, "val_mask": (node >= 6) & (node < 12), "test_mask": node >= 12}
    data = Data(hyperedge_index=torch.stack([node, node // 3]), x=torch.eye(30), y=node % 2, **masks)
    found = hedgerow.train(hedgerow.load(data), epochs=1).predict()
    assert list(found.split) == list(np.repeat(["train", "valid", "test"], [6, 6, 18]))


def test_verbatim_export_keeps_ids_exactly(cli, tmp_path):
    (tmp_path / "in.csv").write_text(text := "hyperedge,node\n=e1,-a\n")
    assert "--verbatim" in cli(f"export {tmp_path}/in.csv --out {tmp_path}/safe.csv").stderr
    cli(f"export {tmp_path}/in.csv --out {tmp_path}/exact.csv --verbatim")
    assert (tmp_path / "exact.csv").read_text() == text


def test_labels_that_are_lists_are_multi_label_by_default():
    rows = pd.DataFrame({"items": [f"a{i % 7},b{i % 5}" for i in range(40)], "tags": [["red"], ["red", "blue"]] * 20})
    run = hedgerow.train(hedgerow.load(rows, members="items", label="tags"), epochs=1)
    columns = run.predict(all_probabilities=True).filter(like="probability[")
    assert list(columns) == ["probability[blue]", "probability[red]"]
