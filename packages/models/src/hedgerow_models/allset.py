"""AllSet: nodes and hyperedges take turns to pool each other (Chien et al. 2022)."""

from functools import partial
from typing import ClassVar

import attrs
from torch import Tensor, nn

from hedgerow import (
    SIDES,
    Batch,
    Dropout,
    ExchangerChoice,
    Model,
    Schema,
    States,
    Step,
    Virtual,
    at_least,
    drop_features,
    exchanger_field,
    rate,
)

from .features import CarriedFeatures, node_width
from .set_functions import AttentionPooling, SumPooling


@attrs.frozen(kw_only=True)
class AllSetSettings:
    """The settings of AllDeepSets and AllSetTransformer.

    Attributes:
        heads: Of AllSetTransformer's pooling, and of any exchanger.
        pair_norm: Centre and rescale all rows together after each pooling (Xu et al. 2022).
        exchanger: If set, the members of each set exchange their messages before they are pooled.
    """

    layers: int = at_least(1, default=1)
    width: int = at_least(1, default=128)
    heads: int = at_least(1, default=4)
    dropout: float = rate(default=0.5)
    input_dropout: float = rate(default=0.2)
    pair_norm: bool = False
    exchanger: ExchangerChoice | None = exchanger_field(None)


class AllSet(Model):
    """X = Drop(X), then L times Y_e = Drop(ReLU(f({X_v : v ∈ e}))) and X_v = Drop(ReLU(f′({Y_e : e ∋ v}))).

    A node's own state survives only through its self-loop. Features of hyperedges and incidences are added
    to the first f and f′. For hyperedge labels the model ends at the last Y.
    """

    Settings = AllSetSettings
    set_function: ClassVar[type[SumPooling | AttentionPooling]]
    virtual = Virtual(self_loops=True)
    takes_sparse = True

    def __init__(self, schema: Schema, settings: AllSetSettings | None = None) -> None:
        super().__init__()
        settings = self.settings = settings or AllSetSettings()
        width = self.width = settings.width
        steps = 2 * settings.layers - (schema.level == "hyperedge")
        self.levels = ("hyperedge",) if schema.level == "hyperedge" else SIDES
        self.hops = None if settings.pair_norm else steps
        self.input_dropout, self.dropout = Dropout(settings.input_dropout), Dropout(settings.dropout)
        self.half_layers = nn.ModuleList(
            self.set_function(in_width, width, settings.heads, settings.dropout, settings.exchanger)
            for in_width in [node_width(schema, "AllSet"), *[width] * (steps - 1)]
        )
        self.other_features = nn.ModuleList(
            [CarriedFeatures(schema, ("hyperedge", "incidence"), "hyperedge", width, settings.input_dropout)]
        )
        if steps > 1:
            self.other_features.append(CarriedFeatures(schema, ("incidence",), "node", width, settings.input_dropout))

    def steps(self) -> list[Step]:
        return [Step(SIDES[(k + 1) % 2], partial(self._half_layer, k)) for k in range(len(self.half_layers))]

    def _half_layer(self, k: int, states: States, batch: Batch) -> States:
        source, target = SIDES[k % 2], SIDES[(k + 1) % 2]
        x = states.at(source) if k else drop_features(batch.features["node"], self.input_dropout)
        y = self.half_layers[k](x, batch.by(source), batch.by(target))
        if k < len(self.other_features):
            y = self.other_features[k](batch, onto=y)
        y = self.dropout((pair_norm(y) if self.settings.pair_norm else y).relu())
        is_read_out = k == len(self.half_layers) - 1 and source in self.levels
        return States(**{target: y, source: states.at(source) if is_read_out else None})

    def stored_bytes(self, batch: Batch, itemsize: int) -> int:
        """A layer keeps about ten tensors of each side's size, and two exchangers as many per incidence."""
        rows = batch.by_node.count + batch.by_hyperedge.count
        rows += 2 * len(batch.by_node.index) * bool(self.settings.exchanger)
        return 10 * self.settings.layers * rows * self.width * itemsize


class AllDeepSets(AllSet):
    """AllSet with a sum between two MLPs."""

    set_function = SumPooling


class AllSetTransformer(AllSet):
    """AllSet with attention from a learned seed."""

    set_function = AttentionPooling


def pair_norm(z: Tensor) -> Tensor:
    """Columns with mean 0, and rows with a mean squared length of 1 (Zhao and Akoglu 2020)."""
    centred = z - z.mean(0)
    return centred * (1e-5 + centred.square().sum(1).mean()).rsqrt()
