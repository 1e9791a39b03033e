"""A task like hyperedge prediction, written on public names alone."""

import attrs
import numpy as np
import pandas as pd
import pytest
import torch

import hedgerow


def without(store, hidden):
    """The structure less some hyperedges."""
    rows = np.flatnonzero(~hidden[store.index("hyperedge")])
    hyperedge = np.unique(store.index("hyperedge")[rows], return_inverse=True)[1]
    return hedgerow.Hypergraph(hyperedge, store.index("node")[rows], nodes=store.table("node"))


@attrs.frozen(eq=False)
class Pairs(hedgerow.Query):
    pairs: np.ndarray = attrs.field(kw_only=True)

    def run(self, network, batch, features):
        rows, own_loss = network.read(batch)
        first, second = (rows[nodes] for nodes in self.pairs.T)
        return network.head(first * second), own_loss

    def sizes(self, level):
        return {"node": self.store.grouping("node").sizes[self.pairs].mean(1)}


class PairPrediction(hedgerow.Task):
    """Whether a hyperedge's first two members belong together, against the first and a random node."""

    level, read_level, selection, outputs = "hyperedge", "node", "accuracy", 1

    def view(self, store):
        return store

    def split(self, store, settings):
        return (hedgerow.id_hashes(store, "hyperedge", settings.seed) % 6).astype(np.int8).clip(3) - 3

    def fitting_data(self, data):
        return without(data.store, data.split > 0), data.split[data.split == 0]

    def fit(self, labels):
        self.state = {"yes": "together"}

    def targets(self, labels):
        return torch.ones(len(labels), 1)

    def loss(self, outputs, targets):
        return torch.nn.functional.binary_cross_entropy_with_logits(outputs, targets)

    def metrics(self, outputs, targets):
        return {"accuracy": float(((outputs > 0) == targets).float().mean())}

    def predictions(self, outputs, **options):
        return {"prediction": np.where(outputs[:, 0] > 0, self.state["yes"], "apart")}

    def report_sections(self, answers):
        return {"Logits": pd.DataFrame({"largest": [float(answers.outputs.max())]})}

    def first_pairs(self, store, items):
        members = store.incidences_of("hyperedge", items)
        return store.index("node")[members.order[members.offsets[:-1, None] + [0, 1]]]

    def against_random(self, store, hidden, items, seed):
        real = self.first_pairs(store, items)
        drawn = np.column_stack([real[:, 0], np.random.default_rng(seed).integers(store.count("node"), size=len(real))])
        targets = torch.tensor([[1.0], [0.0]]).repeat_interleave(len(real), 0)
        return Pairs(without(store, hidden), np.arange(len(targets)), targets=targets, pairs=np.vstack([real, drawn]))

    def examples(self, data, device):
        def draw():
            asked = (data.split == 0) & (torch.rand(len(data.split)).numpy() < 0.3)
            seed = int(torch.randint(2**31, ()))
            return self.against_random(data.store, asked | (data.split > 0), np.flatnonzero(asked), seed)

        return draw

    def held_out(self, data, part):
        return self.against_random(data.store, data.split > 0, np.flatnonzero(data.split == part), part)

    def queries(self, data, joined, wanted):
        store, items = joined.store if joined else data.store, np.flatnonzero(wanted)
        yield Pairs(without(store, wanted), items, pairs=self.first_pairs(store, items))

    def evaluation(self, data, joined):
        items = joined.rows["hyperedge"]
        return self.against_random(joined.store, np.isin(np.arange(joined.store.count("hyperedge")), items), items, 0)


@pytest.fixture
def run(planted):
    hedgerow.register("pairs", tasks={"pair-prediction": PairPrediction})
    yield hedgerow.train(planted("node", signal=1, hyperedges=600), model="toy", task="pair-prediction", epochs=60)
    hedgerow.unregister("pairs")


def test_it_trains_and_evaluates(run, planted):
    """Half of the random nodes are of the same community, so 0.75 is the most."""
    assert 0.65 < run.scores()["accuracy"] < 0.82
    assert run.scores().constant == {"accuracy": 0.5}
    new = planted("node", signal=1, hyperedges=100, seed=1).replace("node", features=None)
    assert run.evaluate(new)["accuracy"] > 0.65


def test_it_predicts_under_the_users_ids(run):
    people = hedgerow.Table(40, ids={"person": [f"p{v}" for v in range(40)]})
    teams = hedgerow.Table(20, ids={"team": [f"mixed-{e}" for e in range(20)]})
    frame = run.predict(hedgerow.Hypergraph(np.arange(40) // 2, np.arange(40), nodes=people, hyperedges=teams))
    assert frame["team"].tolist() == teams.ids["team"].tolist()
    assert (frame["prediction"] == "apart").mean() > 0.7


def test_its_section_is_in_the_report(run, tmp_path):
    page = hedgerow.report(run, tmp_path / "report.html").read_text()
    assert "<h2>Logits</h2>" in page
    assert f"{run.answers().outputs.max():.4f}" in page
