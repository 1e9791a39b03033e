"""AllSet's layers."""

from typing import ClassVar

from torch import Tensor, nn

from hedgerow import Batch, Dropout, Model, Schema, States, Step, Virtual, drop_features

from ..alternation import alternating_steps, half_layers_for, source_and_target
from ..features import CarriedFeatures, node_width
from .set_functions import AttentionPooling, SumPooling
from .settings import AllSetSettings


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
        steps, self.levels = half_layers_for(schema.level, settings.layers)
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
        return alternating_steps(self._half_layer, len(self.half_layers))

    def _half_layer(self, k: int, states: States, batch: Batch) -> States:
        source, target = source_and_target(k)
        x = states.at(source) if k else drop_features(batch.features["node"], self.input_dropout)
        y = self.half_layers[k](x, batch.by(source), batch.by(target))
        if k < len(self.other_features):
            y = self.other_features[k](batch, onto=y)
        if self.settings.pair_norm:
            y = pair_norm(y)
        y = self.dropout(y.relu())
        is_read_out = k == len(self.half_layers) - 1 and source in self.levels
        return States(**{target: y, source: states.at(source) if is_read_out else None})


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
