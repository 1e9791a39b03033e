"""HyperGT's settings."""

import math
from typing import Literal

import attrs

from hedgerow import ExchangerChoice, HedgerowError, at_least, exchanger_field, rate

from .structure_loss import StructureLoss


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
