"""Results as text, and tables of it as Markdown and LaTeX, in which it stays text. The first row is the header.

tabulate would not do: it leaves Markdown unescaped, and its booktabs style misses brackets, bars and our signs.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

# An underscore within a word has no meaning in Markdown.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # which a row's ending would take for its argument
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",  # after ! or ? it would turn the sign upside down
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≠": r"$\neq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "†": r"\dag{}",
    "–": "--",
}
_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
# Text fonts have no Greek. A letter on its own is a symbol, as in τ=0.25, but a word needs the document's own font.
_LONE_GREEK = re.compile(rf"(?<![Ά-ώ])[{''.join(_GREEK)}](?![Ά-ώ])")
# TeX would join each of these pairs into a dash or a quotation mark.
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)")


def in_decimals(value: float, digits: int) -> str:
    return "–" if pd.isna(value) else f"{value:,.{digits}f}"


def mean_and_spread(summary: Mapping[Any, Any], name: str, digits: int) -> str:
    mean, spread = in_decimals(summary[name], digits), summary[f"{name}_sd"]
    return mean if pd.isna(spread) else f"{mean} ± {in_decimals(spread, digits)}"


def failures_in_words(outcomes: Iterable[str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).items() if outcome != "finished")


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def markdown_table(cells: Sequence[Sequence[str]]) -> str:
    header, *rows = ([*map(markdown_text, row)] for row in cells)
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def latex_text(text: str) -> str:
    composed = unicodedata.normalize("NFC", text)  # pdfLaTeX refuses an accent that follows its letter
    pieces = (piece.translate(str.maketrans(_LATEX)) for piece in _LIGATURE.split(composed))
    return _LONE_GREEK.sub(lambda letter: f"$\\{_GREEK[letter[0]]}$", r"\/".join(pieces))


def latex_table(cells: Sequence[Sequence[str]]) -> str:
    """A `tabular` for the package booktabs."""
    header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])
