"""Core is tested alone, so a small model stands in for the other packages."""

import attrs
import numpy as np
import pytest
import torch
from hypothesis import settings

import hedgerow

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@attrs.frozen
class ToySettings:
    width: int = hedgerow.at_least(1, default=16)
    dropout: float = hedgerow.rate(default=0.1)
    exchanger: hedgerow.ExchangerChoice = hedgerow.exchanger_field("toy")


class ToyExchanger(hedgerow.Exchanger):
    def __init__(self, width, pooling: hedgerow.Reduction = "mean", bias=True):
        super().__init__()
        self.linear, self.pooling = torch.nn.Linear(width, width, bias), pooling

    def forward(self, x, segments):
        return self.linear(segments.broadcast(segments.reduce(x, self.pooling)))


class Toy(hedgerow.Model):
    Settings = ToySettings
    levels = ("incidence",)
    hops = 2

    def __init__(self, schema, settings):
        super().__init__()
        self.width = settings.width
        self.virtual = hedgerow.Virtual(node=schema.level == "node")
        self.encode = torch.nn.ModuleDict(
            {at: hedgerow.FeatureLinear(n, self.width, settings.dropout) for at, n in schema.features.items()}
        )
        self.exchange = torch.nn.ModuleList(settings.exchanger.build(self.width) for _ in hedgerow.SIDES)

    def steps(self):
        def exchanging(side, exchange):
            def run(states, batch):
                h = self.encoded(batch) if states.incidence is None else states.incidence
                return hedgerow.States(incidence=h + exchange(h.tanh(), batch.by(side)))

            return hedgerow.Step(side, run)

        return list(map(exchanging, ("hyperedge", "node"), self.exchange))

    def encoded(self, batch):
        h = 0
        for level, encode in self.encode.items():
            rows = len(batch.by_node.index) if level == "incidence" else batch.by(level).count
            x = encode(batch.features[level])
            x = torch.nn.functional.pad(x, (0, 0, 0, rows - len(x)))
            h = h + (x if level == "incidence" else batch.by(level).broadcast(x))
        return h


@pytest.fixture(autouse=True)
def toy_plugin():
    torch.manual_seed(0)
    preset = {"toy:default": lambda store, level: {"epochs": 30, "lr": 0.03, "precision": "float32"}}
    hedgerow.register("toys", models={"toy": Toy}, exchangers={"toy": ToyExchanger}, presets=preset)
    yield Toy
    hedgerow.unregister("toys")


@pytest.fixture
def planted():
    """A hypergraph of two communities, labelled at one level. With `signal=0` only the structure tells."""

    def make(level, signal=3.0, hyperedges=150, seed=0):
        random = np.random.default_rng(seed)
        community = np.arange(120) % 2
        side = random.integers(2, size=hyperedges)
        hyperedge = np.arange(hyperedges).repeat(4)
        node = np.concatenate([2 * random.choice(60, 4, replace=False) + s for s in side])
        data = hedgerow.Hypergraph(
            hyperedge,
            node,
            nodes=hedgerow.Table(
                120,
                ids={"person": [f"p{v}" for v in range(120)]},
                features=(random.normal(size=(120, 2)) + community[:, None]) * signal if signal else np.ones((120, 2)),
            ),
            hyperedges=hedgerow.Table(hyperedges, ids={"team": [f"t{seed}-{e}" for e in range(hyperedges)]}),
        )
        codes = {"node": community, "hyperedge": side, "incidence": community[node]}[level]
        return data.replace(level, labels=np.array(["north", "south"])[codes])

    return make


@pytest.fixture
def shuffle():
    """The same hypergraph with the rows of all three tables in another order, and that order by level."""

    def shuffled(data):
        random = np.random.default_rng(5)
        order = {level: random.permutation(data.count(level)) for level in hedgerow.LEVELS}
        index = [np.argsort(order[side])[data.index(side)[order["incidence"]]] for side in ("hyperedge", "node")]
        tables = {f"{level}s": data.table(level).take(rows) for level, rows in order.items()}
        return hedgerow.Hypergraph(*index, **tables), order

    return shuffled
