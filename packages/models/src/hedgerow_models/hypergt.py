"""HyperGT: a transformer whose tokens are all the nodes and all the hyperedges (Liu et al. 2024)."""

import math
from typing import Literal

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hedgerow import (
    OPPOSITE,
    SIDES,
    Batch,
    Dropout,
    ExchangerChoice,
    FeatureLinear,
    HedgerowError,
    Model,
    Schema,
    Segments,
    Side,
    States,
    at_least,
    exchanger_field,
    rate,
)
from hedgerow_exchangers import compute_dtype, functional, whole

from .features import CarriedFeatures, node_width
from .structure_loss import StructureLoss, Targets

_FEATURE_FLOOR = 1e-6


@attrs.frozen(kw_only=True)
class HyperGTSettings:
    """The settings of HyperGT. Each head has the full width.

    Attributes:
        encodings: The tokens that get positional encodings. Any ties the model to one hypergraph.
        attention: "softmax" is exact, and takes time quadratic in the tokens.
        redraw: Draw new random features in each training step. Evaluation always uses the saved ones.
        noise_samples: How many draws of Gumbel noise a training step averages. 0 turns it off.
        temperature: τ, which divides both the scores and the noise.
        structure_loss: The form in the authors' "code" or in their "slides".
        structure_weight: λ. By default 1, and 0 with an exchanger.
        exchanger: If set, it takes the place of attention, with all tokens as one segment.
    """

    layers: int = at_least(1, default=2)
    width: int = at_least(1, default=64)
    heads: int = at_least(1, default=1)
    dropout: float = rate(default=0.3)
    encodings: Literal["both", "node", "hyperedge", "none"] = "both"
    attention: Literal["random-features", "softmax"] = "random-features"
    random_features: int = at_least(1, default=30)
    redraw: bool = True
    noise_samples: int = at_least(0, default=10)
    temperature: float = at_least(0.01, default=0.25)
    structure_loss: StructureLoss = "code"
    structure_weight: float | None = attrs.field(default=None)
    exchanger: ExchangerChoice | None = exchanger_field(None)

    @structure_weight.validator
    def _check_structure_weight(self, _: object, weight: float | None) -> None:
        if weight is not None and not 0 <= weight < math.inf:
            raise HedgerowError(f"The setting structure_weight must be 0 or more, not {weight!r}.")
        if weight and self.exchanger:
            raise HedgerowError("An exchanger has no weights for the structure loss. Set structure_weight=0.")


class HyperGT(Model):
    """Z = Drop(ELU(LN(Lin(X) + PE))), then L times Z = Drop(LN(Z + Lin(Attention(Z)))).

    A hyperedge's X is the mean of its members'. Features of hyperedges and incidences are added after the first LN.
    """

    Settings = HyperGTSettings
    levels = SIDES
    takes_sparse = True

    def __init__(self, schema: Schema, settings: HyperGTSettings | None = None) -> None:
        super().__init__()
        settings = self.settings = settings or HyperGTSettings()
        width = self.width = settings.width
        weight = settings.structure_weight
        self.structure_weight = float(not settings.exchanger) if weight is None else weight
        self.encode = FeatureLinear(node_width(schema, "HyperGT"), width)
        self.other_features = nn.ModuleDict(
            {
                "node": CarriedFeatures(schema, ("incidence",), "node", width, 0.0),
                "hyperedge": CarriedFeatures(schema, ("hyperedge", "incidence"), "hyperedge", width, 0.0),
            }
        )
        self.positions = nn.ModuleDict(
            {side: IncidenceEncoding(schema, side, width) for side in SIDES if settings.encodings in (side, "both")}
        )
        self.tied = bool(self.positions)
        self.mixers = nn.ModuleList(
            GlobalExchange(settings, settings.exchanger) if settings.exchanger else GlobalAttention(settings)
            for _ in range(settings.layers)
        )
        self.input_norm = nn.LayerNorm(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(settings.layers))
        self.dropout = Dropout(settings.dropout)

    def forward(self, batch: Batch) -> States:
        targets, kind = None, self.settings.structure_loss
        if self.structure_weight and torch.is_grad_enabled():
            targets = batch.by_node.cached(("structure targets", kind), lambda: Targets.of(batch, kind))
        z, losses = self.dropout(F.elu(self._tokens(batch))), []
        for mixer, norm in zip(self.mixers, self.norms, strict=True):
            arguments = z, batch, targets
            mixed, loss = checkpoint(mixer, *arguments, use_reentrant=False) if self.recompute else mixer(*arguments)
            z = self.dropout(norm(z + mixed))
            losses.append(loss)
        node, hyperedge = z.split([batch.counts[side] for side in SIDES])
        structure_loss = None if targets is None else self.structure_weight * torch.stack(losses).mean()
        return States(node=node, hyperedge=hyperedge, loss=structure_loss)

    def _tokens(self, batch: Batch) -> Tensor:
        dtype = compute_dtype(self.encode.weight)
        x = self.encode(batch.features["node"]).to(dtype)
        # The mean is taken after Lin, where it is narrow and dense. That of no members is Lin(0).
        is_empty = batch.by_hyperedge.sizes[:, None] == 0
        means = self.encode.bias.to(dtype).where(is_empty, batch.by_hyperedge.gather_mean(x, batch.by_node))
        tokens = {"node": x, "hyperedge": means}
        for side, encoding in self.positions.items():
            tokens[side] = tokens[side] + encoding(batch).to(dtype)
        # Before the LN, a few dense columns would drown the small weights of a wide, sparse X.
        return torch.cat([self.other_features[side](batch, onto=self.input_norm(tokens[side])) for side in SIDES])

    def stored_bytes(self, batch: Batch, itemsize: int) -> int:
        """A layer keeps about eight tensors of the full width, and as many of float32 random features."""
        tokens, settings = batch.counts["node"] + batch.counts["hyperedge"], self.settings
        return 8 * settings.layers * settings.heads * tokens * (self.width * itemsize + 4 * settings.random_features)


class IncidenceEncoding(nn.Module):
    """HW + b for nodes and HᵀW + b for hyperedges: the sum of a learned row for each item across an incidence."""

    def __init__(self, schema: Schema, side: Side, width: int) -> None:
        super().__init__()
        self.side = side
        self.across = OPPOSITE[side]
        rows = schema.counts[self.across]
        bound = max(rows, 1) ** -0.5
        self.weight = nn.Parameter(torch.empty(rows, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))

    def forward(self, batch: Batch) -> Tensor:
        if batch.counts[self.across] != len(self.weight):
            raise HedgerowError(
                f"HyperGT has encodings for {len(self.weight)} {self.across}s, but this hypergraph has "
                f"{batch.counts[self.across]}. Build it with encodings='none' to use it on others."
            )
        return batch.by(self.side).gather_sum(self.weight, batch.by(self.across)) + self.bias


class GlobalAttention(nn.Module):
    """Lin(‖_heads softmax((QKᵀ/√d + Gumbel)/τ) V) over all tokens, and the structure loss of its weights."""

    projection: Tensor | None

    def __init__(self, settings: HyperGTSettings) -> None:
        super().__init__()
        self.settings, width, all_heads = settings, settings.width, settings.heads * settings.width
        self.query, self.key, self.value = (nn.Linear(width, all_heads) for _ in range(3))
        self.output = nn.Linear(all_heads, width)
        self.register_buffer("projection", None if settings.attention == "softmax" else self._draw_projection())

    def forward(self, z: Tensor, batch: Batch, targets: Targets | None) -> tuple[Tensor, Tensor | None]:
        settings = self.settings
        q, k = (linear(z).unflatten(1, (settings.heads, -1)) for linear in (self.query, self.key))
        v = z[:, None].expand_as(q)  # a query's weights add up to 1, so the value map can follow the mixing
        scale = 1 / (settings.temperature * settings.width**0.5)
        noise = self._gumbel(len(z)) / settings.temperature if self.training and settings.noise_samples else None
        if self.projection is None:
            out, log_normaliser = whole.attention(q, k, v, scale=scale, key_noise=noise)
            loss = targets.softmax_loss(scale * q.to(log_normaliser), k, log_normaliser) if targets else None
        else:
            is_fresh = self.training and settings.redraw
            omega = self._draw_projection().to(self.projection) if is_fresh else self.projection
            phi_q, phi_k = whole.random_features(q, k, omega, scale=scale, floor=_FEATURE_FLOOR)
            out, log_normaliser = whole.linear_attention(phi_q, phi_k, v, key_noise=noise)
            loss = targets.kernel_loss(phi_q, phi_k, log_normaliser) if targets else None
        return self._value_then_output(out), loss

    def _value_then_output(self, mixed: Tensor) -> Tensor:
        """The two maps as one product."""
        value = self.value.weight.unflatten(0, (self.settings.heads, -1))
        weight = torch.einsum("ohd,hdi->ohi", self.output.weight.unflatten(1, value.shape[:2]), value)
        return F.linear(mixed.flatten(1), weight.flatten(1), self.output(self.value.bias))

    def _draw_projection(self) -> Tensor:
        return functional.draw_projection(self.settings.random_features, self.settings.width)

    def _gumbel(self, tokens: int) -> Tensor:
        uniform = self.output.weight.new_empty(self.settings.noise_samples, self.settings.heads, tokens).uniform_()
        return -(-uniform.clamp_(min=torch.finfo(uniform.dtype).tiny).log_()).log_()


class GlobalExchange(nn.Module):
    """Any exchanger over all tokens. Its input has just been normalised, so it needs no LayerNorm of its own."""

    def __init__(self, settings: HyperGTSettings, choice: ExchangerChoice) -> None:
        super().__init__()
        self.exchanger = choice.build(settings.width, heads=settings.heads, dropout=settings.dropout)

    def forward(self, z: Tensor, batch: Batch, targets: None) -> tuple[Tensor, None]:
        everything = batch.by_node.cached("all tokens", lambda: Segments(batch.by_node.index.new_zeros(len(z))))
        return self.exchanger(z.to(compute_dtype(z)), everything), None
