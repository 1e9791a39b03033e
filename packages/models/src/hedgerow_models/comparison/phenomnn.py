"""PhenomNN: layers that descend an energy of the clique and star expansions (Wang et al. 2023)."""

from collections.abc import Callable
from typing import Literal

import attrs
import torch
from torch import Tensor, nn

from hedgerow import Batch, Dropout, FeatureLinear, Schema, at_least, rate

from .bases import NodesOnly
from .operators import Adjacency, Cliques, size_power
from .settings import StackSettings, between


@attrs.frozen(kw_only=True)
class PhenomNNSettings(StackSettings):
    """The settings of PhenomNN.

    `layers` counts the steps, `clique_weight` is λ₀, `star_weight` is λ₁ and `step_size` is α.
    """

    layers: int = at_least(1, default=16)
    width: int = at_least(1, default=64)
    input_dropout: float = rate(default=0.5)
    form: Literal["simple", "general"] = "simple"
    clique_weight: float = at_least(0, default=20.0)
    star_weight: float = at_least(0, default=80.0)
    step_size: float = between(0, 1, default=0.1)


class PhenomNN(NodesOnly):
    """Descent on an energy of the clique and star expansions.

    Y⁰ = Drop(ReLU(Lin(Drop(X)))), then steps of Y = (1 − α) Y + α Q⁻¹ (Y⁰ + λ₀ C + λ₁ S), then Drop(ReLU(Y)).

    A_C and A_S are H Hᵀ + I and H D_e⁻¹ Hᵀ + I, normalised. D_C and D_S hold their row sums.
    Q = λ₀ D_C + λ₁ D_S + I. The simple form has C = A_C Y and S = A_S Y, and the general one learns G₀ and G₁:

    C = A_C Y (G₀ + G₀ᵀ) − D_C Y G₀ G₀ᵀ
    S = A_S Y (G₁ + G₁ᵀ − I) − D_S Y (G₁ G₁ᵀ − I)
    """

    Settings = PhenomNNSettings

    def __init__(self, schema: Schema, settings: PhenomNNSettings | None = None) -> None:
        settings = settings or PhenomNNSettings()
        super().__init__(schema, settings)
        self.settings, self.dropout, width = settings, Dropout(settings.dropout), settings.width
        self.first = FeatureLinear(self.in_width, width, settings.input_dropout)
        self.compatibilities: Tensor | None = None
        if settings.form == "general":
            self.compatibilities = nn.Parameter(torch.eye(width) + torch.randn(2, width, width) / width)

    def nodes(self, batch: Batch) -> Tensor:
        y = self.dropout(self.onto_nodes(batch, onto=self.first(batch.features["node"])).relu())
        chosen = self.settings
        key = "phenomnn", chosen.clique_weight, chosen.star_weight, chosen.step_size
        rates, clique, star, simple = batch.by_node.cached(key, lambda: self._operators(batch))
        y = y.to(self.first.weight.dtype)
        # bfloat16 would round away much of each small step.
        with torch.autocast(batch.device.type, enabled=False):
            step = simple.__matmul__ if self.compatibilities is None else self._general_step(clique, star)
            anchor = rates.to(y.dtype)[:, None] * y
            for _ in range(chosen.layers):
                y = self.recomputable(step, y).add_(anchor)
        out: Tensor = self.dropout(y.relu())
        return out

    def _operators(self, batch: Batch) -> tuple[Tensor, Adjacency, Adjacency, Adjacency]:
        """α Q⁻¹, its products with λ₀ A_C and with λ₁ A_S, and the matrix of a whole step in the simple form."""
        chosen, ones = self.settings, size_power(batch.by_node, 0)
        clique, star = (
            Adjacency(ones, Cliques.of(batch.by_node, batch.by_hyperedge, size_power(batch.by_hyperedge, power)))
            .normalised()
            .scaled(weight * ones)
            for weight, power in ((chosen.clique_weight, 0), (chosen.star_weight, -1))
        )
        rates = chosen.step_size / (clique.row_sums + star.row_sums + 1)
        clique, star = clique.scaled(rates), star.scaled(rates)
        return rates, clique, star, Adjacency((1 - chosen.step_size) * ones) + clique + star

    def _general_step(self, clique: Adjacency, star: Adjacency) -> Callable[[Tensor], Tensor]:
        assert self.compatibilities is not None
        g = self.compatibilities
        identity = torch.eye(self.width, dtype=g.dtype, device=g.device)
        sums, products = g + g.mT, g @ g.mT
        terms = (clique, sums[0], products[0]), (star, sums[1] - identity, products[1] - identity)

        def step(y: Tensor) -> Tensor:
            out = (1 - self.settings.step_size) * y
            for adjacency, across, own in terms:
                out = out + adjacency @ (y @ across) - adjacency.row_sums.to(y.dtype)[:, None] * (y @ own)
            return out

        return step
