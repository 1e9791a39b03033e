"""The two ways in which HyperGT mixes all its tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Batch, ExchangerChoice, Segments
from hedgerow_exchangers import compute_dtype, functional, whole

from .settings import HyperGTSettings
from .structure_loss import Targets

_FEATURE_FLOOR = 1e-6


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
            omega = (
                batch.by_node.from_host(self._draw_projection()).to(self.projection) if is_fresh else self.projection
            )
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
