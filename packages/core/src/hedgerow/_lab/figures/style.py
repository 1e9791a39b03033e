"""The look that all figures share, and users' text in them."""

import functools
import io
import os
import warnings
from collections.abc import Callable, Iterable
from typing import ParamSpec

import matplotlib as mpl
import matplotlib.figure
import matplotlib.style

from ..._base.text import one_line

INK, MUTED, FAINT = "#1f2933", "#6b7785", "#d9dee4"
BLUE, ORANGE, RED = "#2563a8", "#e08a1e", "#c62f3b"
_STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.06,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
    "grid.color": "#e9edf1",
    "axes.edgecolor": FAINT,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), FAINT),
}
Arguments = ParamSpec("Arguments")


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook without pyplot."""

    def _repr_svg_(self) -> str:
        svg = io.StringIO()
        # The viewer draws the text, so scripts that Matplotlib's own font lacks still show.
        with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            self.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return "<svg" + svg.getvalue().partition("<svg")[2]


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in our style whatever the user's own settings, among which LaTeX would run labels as code."""

    @functools.wraps(draw)
    def in_style(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Figure:
        with mpl.style.context(_STYLE, after_reset=True):
            return draw(*arguments, **keywords)

    return in_style


def literal(text: object, longest: int = 24) -> str:
    """Text that Matplotlib will not read as mathematics. A long one loses its middle, since ids differ at the end."""
    line = one_line(text)
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[1 - longest // 2 :]}"
    return line.replace("$", r"\$")


def literals(texts: Iterable[object], longest: int = 24) -> list[str]:
    """Likewise, but where that would make different texts alike, the long ones lose the start that they share."""
    whole = [str(text) for text in texts]
    if len({literal(text, longest) for text in whole}) < len(set(whole)):
        shared = len(os.path.commonprefix([text for text in whole if len(text) > longest]))  # noqa: RUF071
        whole = [f"…{text[shared:]}" if shared and len(text) > longest else text for text in whole]
    return [literal(text, longest) for text in whole]
