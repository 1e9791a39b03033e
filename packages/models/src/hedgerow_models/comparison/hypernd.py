"""HyperND: an MLP on features after nonlinear diffusion (Tudisco et al. 2021)."""

from typing import Literal

import attrs
import torch
from torch import Tensor, nn

from hedgerow import Batch, FeatureLinear, Schema, Virtual, at_least

from ..mlp import hidden_layers
from .bases import NodesOnly
from .operators import cached_for, scaled_sum, widest
from .settings import StackSettings, between


@attrs.frozen(kw_only=True)
class HyperNDSettings(StackSettings):
    """The settings of HyperND. `layers` counts the MLP's hidden layers, `power` is p and `restart` is α.

    Diffusion stops after `iterations`, or once the relative change is below `tolerance`.
    """

    layers: int = at_least(1, default=1)
    power: float = between(1, 10, default=1.0)
    restart: float = between(0, 1, default=0.5)
    pooling: Literal["sum", "mean"] = "sum"
    iterations: int = at_least(0, default=100)
    tolerance: float = at_least(0, default=1e-4)


class HyperND(NodesOnly):
    """An MLP on the fixed point F of a diffusion that starts at U = X / ν(X), where ν(F) = 2 ‖μ(F)‖:

    μ(F)_e = (pool_{v ∈ e} (F_v / √d_v)^p / |e|)^(1/p)
    G_v    = (1 − α) pool_{e ∋ v} μ(F)_e / √d_v + α U_v
    F      = G / ν(G)
    """

    Settings = HyperNDSettings
    virtual = Virtual(self_loops=True)
    takes_sparse = False

    def __init__(self, schema: Schema, settings: HyperNDSettings | None = None) -> None:
        settings = settings or HyperNDSettings()
        super().__init__(schema, settings)
        self.settings = settings
        self.first = FeatureLinear(self.in_width, self.width, settings.input_dropout)
        self.hidden = nn.Sequential(*hidden_layers(self.width, settings.layers, settings.dropout))

    def nodes(self, batch: Batch) -> Tensor:
        x = batch.dense("node")
        diffused = cached_for(batch, self.settings, [x], lambda: self._diffused(x, batch))
        out: Tensor = self.hidden(self.onto_nodes(batch, onto=self.first(diffused)))
        return out

    def _diffused(self, x: Tensor, batch: Batch) -> Tensor:
        chosen, nodes, hyperedges = self.settings, batch.by_node, batch.by_hyperedge
        p, by_size = chosen.power, -1 if chosen.pooling == "mean" else 0

        def normalised(g: Tensor) -> tuple[Tensor, Tensor]:
            """G / ν(G), and its μ, which scales with it."""
            mu = _power(scaled_sum(_power(g, p), nodes, hyperedges, -p / 2, by_size - 1), 1 / p)
            nu = 2 * _length(mu)
            nu = torch.where(nu > 0, nu, 1)
            return (g / nu).to(g.dtype), (mu / nu).to(g.dtype)

        # High powers of small numbers would underflow in float32.
        start, mu = normalised(x if p == 1 else widest(x))
        f = start
        for _ in range(chosen.iterations):
            before = f
            f, mu = normalised(scaled_sum(mu, hyperedges, nodes, 0, by_size - 0.5).lerp(start, chosen.restart))
            if _length(f - before) < chosen.tolerance * _length(f):
                break
        return f.to(x.dtype)


def _power(x: Tensor, power: float) -> Tensor:
    """It keeps the sign, since features may be negative."""
    return x if power == 1 else x.sign() * x.abs() ** power


def _length(x: Tensor) -> Tensor:
    """Row by row and then in float64, so that the rows' order does not show."""
    return widest(x.norm(dim=1)).norm()  # type: ignore[no-any-return]
