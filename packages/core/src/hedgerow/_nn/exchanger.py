"""The interface of a multiset-to-multiset function on segments, and how a model names one."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
from torch import Tensor, nn

from .._base.errors import PluginError
from .._base.plugins import find, plugins
from .segments import Segments


class Exchanger(nn.Module):
    """Maps the rows of each segment to as many rows, equivariantly and blind to other segments.

    The constructor takes `width`, and `heads` and `dropout` if it declares them. Its other keyword
    parameters are settings, reached as `exchanger.NAME`. The model normalises the input and adds the residual.

    One that is `past_only` lets a row look only at itself and at `segments.past`, and so can serve within nodes under
    a clock. It gets the width of the labels there as `labels`, if it declares that.
    """

    past_only: ClassVar[bool] = False

    def forward(self, x: Tensor, segments: Segments) -> Tensor:
        """`[incidences, width]` to the same shape, with rows in the same order."""
        raise NotImplementedError


def construct_exchanger(factory: Any, width: int, heads: int, dropout: float, labels: int = 0, **options: Any) -> Any:
    declared = inspect.signature(factory).parameters
    offered = {"heads": heads, "dropout": dropout, "labels": labels}
    return factory(width=width, **{name: value for name, value in offered.items() if name in declared}, **options)


@attrs.frozen
class ExchangerChoice:
    """A registered exchanger's name with its settings: the type of a model's `exchanger` setting."""

    name: str
    options: Mapping[str, Any] = attrs.field(factory=dict)

    def build(self, width: int, *, heads: int = 1, dropout: float = 0.0, labels: int = 0) -> Exchanger:
        """A new exchanger. `heads`, `dropout` and `labels` reach only those that declare them."""
        factory = find("exchangers", self.name)
        culprit = f"The exchanger {self.name!r} of plugin {plugins('exchangers')[self.name].plugin!r}"
        if "width" not in inspect.signature(factory).parameters:
            raise PluginError(f"{culprit} must take `width`.")
        exchanger = construct_exchanger(factory, width, heads, dropout, labels, **self.options)
        if not isinstance(exchanger, Exchanger):
            raise PluginError(f"{culprit} must be a subclass of hedgerow.Exchanger.")
        exchanger.register_forward_hook(_ShapeCheck(culprit))
        return exchanger


@attrs.frozen
class _ShapeCheck:
    """Without this, a pooled output would fail far from its cause, or broadcast silently."""

    culprit: str

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if inputs and getattr(output, "shape", None) != inputs[0].shape:
            given = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise PluginError(f"{self.culprit} must return its input's shape {tuple(inputs[0].shape)}, not {given}.")


def _as_choice(choice: ExchangerChoice | str | None) -> ExchangerChoice | None:
    return ExchangerChoice(choice) if isinstance(choice, str) else choice


def exchanger_field(default: str | None) -> Any:
    """An attrs field for an `ExchangerChoice`, which also takes a plain name."""
    return attrs.field(default=default, converter=_as_choice, metadata={"exchanger": True})
