"""HMP's settings."""

import attrs

from hedgerow import ExchangerChoice, HedgerowError, Level, Schema, Side, Virtual, at_least, exchanger_field, rate
from hedgerow_exchangers import NormedExchanger


@attrs.frozen(kw_only=True)
class HMPSettings:
    """The settings of HMP. Its width is `heads × head_width`.

    Attributes:
        feed_forward: Follow each layer with H += Lin(Drop(GELU(Lin(LN(H))))). The published model has none.
        exchanger: The exchanger within hyperedges, and within nodes unless `node_exchanger` is set.
        virtual_node_incidences: By default on exactly when nodes are labelled.
        virtual_hyperedge_incidences: By default on exactly when hyperedges are labelled.
    """

    layers: int = at_least(0, default=2)
    heads: int = at_least(1, default=4)
    head_width: int = at_least(1, default=16)
    dropout: float = rate(default=0.1)
    input_dropout: float = rate(default=0.1)
    feed_forward: bool = False
    exchanger: ExchangerChoice = exchanger_field("switch")
    node_exchanger: ExchangerChoice | None = exchanger_field(None)
    virtual_node_incidences: bool | None = None
    virtual_hyperedge_incidences: bool | None = None

    def virtual(self, level: Level) -> Virtual:
        """The virtual incidences for labels at this level."""
        node, hyperedge = self.virtual_node_incidences, self.virtual_hyperedge_incidences
        return Virtual(
            node=level == "node" if node is None else node,
            hyperedge=level == "hyperedge" if hyperedge is None else hyperedge,
        )

    def exchanger_within(self, side: Side, schema: Schema) -> NormedExchanger:
        """A new fᵛ for hyperedges, or a new fᵉ for nodes."""
        choice = self.node_exchanger if side == "node" and self.node_exchanger else self.exchanger
        width = self.heads * self.head_width
        exchanger = choice.build(width, heads=self.heads, dropout=self.dropout, labels=schema.label_width)
        if side == "node" and schema.has_clock and not exchanger.past_only:
            raise HedgerowError(
                f"The data has a clock, but within nodes the exchanger {choice.name!r} would see later rows. "
                "Set node_exchanger=past, or pass --time none to learn from all rows at once."
            )
        return NormedExchanger(width, exchanger)
