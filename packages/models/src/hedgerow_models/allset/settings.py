"""AllSet's settings."""

import attrs

from hedgerow import ExchangerChoice, at_least, exchanger_field, rate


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
