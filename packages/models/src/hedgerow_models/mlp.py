"""A multilayer perceptron on features alone: the score that a hypergraph model has to beat."""

from types import MappingProxyType

import attrs
from torch import nn

from hedgerow import LEVELS, Batch, Dropout, HedgerowError, Model, Schema, States, Step, at_least, rate

from .features import CarriedFeatures


@attrs.frozen(kw_only=True)
class MLPSettings:
    """The settings of the MLP. `layers` counts the hidden layers."""

    layers: int = at_least(1, default=1)
    width: int = at_least(1, default=128)
    dropout: float = rate(default=0.5)
    input_dropout: float = rate(default=0.2)


def hidden_layers(width: int, layers: int, dropout: float, norm: bool = True) -> list[nn.Module]:
    """Drop(LN(ReLU(Lin(H)))) so many times, without the first Lin."""
    modules: list[nn.Module] = []
    for layer in range(layers):
        if layer:
            modules.append(nn.Linear(width, width))
        modules += [nn.ReLU(), nn.LayerNorm(width) if norm else nn.Identity(), Dropout(dropout)]
    return modules


class MLP(Model):
    """The baseline on features alone: L times H = Drop(LN(ReLU(Lin(H)))), from the features of each labelled item.

    Features of other levels are carried to it, so a hyperedge has the mean of its members'.
    Nothing passes from node to node, or from hyperedge to hyperedge.
    """

    Settings = MLPSettings
    is_baseline = True
    with_clock = MappingProxyType({})
    takes_sparse = True

    def __init__(self, schema: Schema, settings: MLPSettings | None = None) -> None:
        super().__init__()
        settings = settings or MLPSettings()
        if not schema.features:
            raise HedgerowError("The MLP has no features to read. Add some, as with --set transforms=node-identity.")
        width = self.width = settings.width
        self.levels = (schema.level,)
        pools_features = schema.level != "incidence" and set(schema.features) != {schema.level}
        self.hops = 1 if pools_features else 0
        self.encode = CarriedFeatures(schema, LEVELS, schema.level, width, settings.input_dropout)
        self.hidden = nn.Sequential(*hidden_layers(width, settings.layers, settings.dropout))

    def steps(self) -> list[Step]:
        return [Step("node" if "node" in self.levels else "hyperedge", self._states)]

    def _states(self, _: States, batch: Batch) -> States:
        (level,) = self.levels
        zeros = next(self.parameters()).new_zeros(batch.counts[level], self.width)
        return States(**{level: self.hidden(self.encode(batch, onto=zeros))})
