"""Autocast's copies of the linear maps' weights, made in one launch and not in one each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class CastTogether(TorchFunctionMode):
    """Within `with`, `F.linear` under autocast gets a network's weights in `dtype`. The results are autocast's own."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        linears = (module for module in network.modules() if isinstance(module, nn.Linear))
        weights = {id(x): x for linear in linears for x in linear.parameters() if x.dtype == torch.float32}
        copies = _Cast.apply(dtype, *weights.values()) if weights else ()  # type: ignore[no-untyped-call]
        self._copies = dict(zip(weights, copies, strict=True))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func is F.linear and args and torch.is_autocast_enabled(args[0].device.type):
            args = [self._copies.get(id(x), x) for x in args]
        return func(*args, **(kwargs or {}))


class _Cast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)  # a weight that was not used gets no gradient, and so no step
        return tuple(_copies(list(weights), dtype))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        copies = iter(_copies([x for x in gradients if x is not None], torch.float32))
        return None, *(None if x is None else next(copies) for x in gradients)


def _copies(tensors: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    copies = [torch.empty_like(x, dtype=dtype) for x in tensors]
    if copies:
        torch._foreach_copy_(copies, tensors)
    return copies
