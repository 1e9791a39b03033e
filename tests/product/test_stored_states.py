"""Under a clock, a few new rows are answered from stored states, just as the whole history would answer them."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from test_time import LABEL_TASKS, START, models_with_a_clock, numbers, tickets
from test_time import trained as trained_with_a_blend

import hedgerow
from hedgerow._fitted import stored_states


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(stored_states, "_STRETCH", 150)


@pytest.fixture
def passes(monkeypatch):
    """The incidences of each batch that is made."""
    sizes, build = [], hedgerow.Batch.build

    def counted(outline, *others):
        sizes.append(outline.counts["incidence"])
        return build(outline, *others)

    monkeypatch.setattr(hedgerow.Batch, "build", counted)
    return sizes


def assert_as_in_the_whole(run, new, passes, **options):
    quick = run.predict(new, **options)
    last_pass = passes[-1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored_states.StoredStates, "joined", lambda *_: None)
        whole = run.predict(new, **options)
    assert last_pass <= passes[-1] / 2
    assert len(numbers(whole).columns)
    pd.testing.assert_frame_equal(quick, whole, atol=2e-4, rtol=1e-3)


def trained(*data, **settings):
    """The labels are random, so a blend might give the network no weight."""
    return trained_with_a_blend(*data, blend=(), **settings)


def unlabelled(table):
    return table.drop(columns="label")


@pytest.mark.parametrize(("level", "kind"), LABEL_TASKS)
@pytest.mark.parametrize("model", models_with_a_clock())
def test_new_rows_get_the_answers_of_the_whole_history(model, level, kind, passes):
    run = trained(tickets(0, 120, level, kind), level, kind, model=model)
    new = tickets(1, 12, level, kind, first=120)
    for rows in (unlabelled(new[new.ticket == "T120"]), unlabelled(new), new):
        assert_as_in_the_whole(run, rows, passes)


@pytest.mark.parametrize("refresh", ["", "3d"])
@pytest.mark.parametrize("seed", range(2))
def test_they_follow_any_sequence_of_appends(seed, refresh, passes):
    table, random = tickets(seed, 260), np.random.default_rng(seed)
    table["number"] = table.ticket.str[1:].astype(int)
    table["desk"] = [f"d{random.integers(2 + number // 40)}" for number in table.number]  # later ones are new
    number = table.pop("number")
    run = trained(table[number < 160], refresh=refresh, **{"node_exchanger.window": 3})
    for first in range(160, 250, 18):
        late, blank, labelled, asked = (table[number.between(first + k, first + k + 3)] for k in (0, 4, 8, 12))
        for added in (unlabelled(blank), labelled, late, blank):
            run.append(added)
            assert_as_in_the_whole(run, unlabelled(asked), passes, all_probabilities=True)
        moved = labelled.assign(day=labelled.day - pd.Timedelta(days=3))
        for rows in (asked, pd.concat([late, asked]), moved, unlabelled(asked).assign(day=pd.NaT)):
            assert_as_in_the_whole(run, rows, passes, all_probabilities=True)
    assert_as_in_the_whole(run, unlabelled(asked), passes, consistent=True)


def test_one_hyperedge_and_an_append_cost_only_their_own_rows(passes):
    run, (first, second) = trained_with_a_blend(tickets(0)), (tickets(1, 1, first=number) for number in (120, 130))
    before = run.predict(unlabelled(second))
    passes.clear()
    run.append(first.assign(account=np.resize(second.account, len(first))))
    assert not run.predict(unlabelled(second)).equals(before)
    assert passes == [len(first), len(second)]


def test_a_row_from_long_ago_sees_only_what_came_before_it(passes):
    run = trained(tickets(0))
    early = unlabelled(tickets(1, 1, first=120)).assign(day=START + pd.Timedelta(days=20))
    assert_as_in_the_whole(run, early, passes)


def test_a_changed_node_changes_the_states_of_its_past(passes):
    accounts = pd.DataFrame({"account": [f"u{number}" for number in range(40)], "rank": np.sin(np.arange(40))})
    run = trained(tickets(0), load={"nodes": accounts})
    added, changed = tickets(1, 1, first=120), accounts.assign(rank=1 - accounts["rank"])
    asked = unlabelled(added).assign(ticket="later", day=START + pd.Timedelta(days=99))
    run.predict(asked, nodes=accounts)
    run.predict(asked, nodes=changed)
    assert passes[-1] > run.data.count("incidence")
    run.append(added, nodes=changed)
    assert_as_in_the_whole(run, asked, passes, nodes=changed)


def test_changed_weights_are_noticed(passes):
    run, asked = trained(tickets(0)), unlabelled(tickets(1, 1, first=120))
    run.predict(asked)
    with torch.no_grad():
        next(run.network.parameters()).mul_(2)
    assert_as_in_the_whole(run, asked, passes)


def test_a_transform_that_needs_the_history_gets_it(passes):
    class Seen(hedgerow.Transform):
        past_only = True

        def features(self, store):
            return {"incidence": np.ones((store.count("incidence"), 1), np.float32)}

    hedgerow.register("seen", transforms={"seen": Seen})
    try:
        run = trained(tickets(0), transforms=("sizes", "seen"))
        run.predict(unlabelled(tickets(1, 1, first=120)))
    finally:
        hedgerow.unregister("seen")
    assert passes[-1] > run.data.count("incidence")


def test_threads_predict_while_one_appends():
    run = trained(tickets(0))
    asked, added = unlabelled(tickets(1, 1, first=200)), [tickets(2, 2, first=first) for first in range(120, 132, 2)]
    twin = copy.deepcopy(run)
    answers = [twin.predict(asked)]
    for rows in added:
        twin.append(rows)
        answers.append(twin.predict(asked))
    with ThreadPoolExecutor(4) as pool:
        appending = pool.submit(lambda: [run.append(rows) for rows in added])
        found = list(pool.map(lambda _: run.predict(asked), range(30)))
        appending.result()
    for frame in found:
        assert any(np.allclose(frame.probability, answer.probability, atol=1e-5) for answer in answers)
    pd.testing.assert_frame_equal(run.predict(asked), answers[-1], atol=1e-5)
