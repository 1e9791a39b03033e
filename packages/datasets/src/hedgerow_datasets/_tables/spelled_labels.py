"""Whether texts or tags spell out their rows' labels, whatever else they hold."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from .class_marks import FEWEST_TO_JUDGE, LEAK_ERRORS, LEAST_SHARE

# Scripts without spaces are compared a character at a time.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u9fff]+")


def spell_labels(cells: Sequence[str], labels: Sequence[str], counts: Iterable[int], are_tags: bool) -> bool:
    """Each cell comes with its label in so many rows.

    A word that merely goes with a class is no leak, since that is what text is for.
    """
    words = {text: _words(text) for text in {*cells, *labels}}
    rows = list(zip(cells, labels, counts, strict=True))
    sizes = Counter[str]()
    for _, label, count in rows:
        sizes[label] += count
    if len(sizes) < 2 or sizes.total() < 2 * FEWEST_TO_JUDGE:
        return False
    (commonest, most), (second, _) = sizes.most_common(2)

    def names(cell: str, label: str) -> bool:
        return bool(words[label]) and words[label] <= words[cell]

    unnamed = sum(count for cell, label, count in rows if not names(cell, label))
    # A form may list every class in every row.
    also_other = sum(count for cell, label, count in rows if names(cell, second if label == commonest else commonest))
    if unnamed <= LEAK_ERRORS * (sizes.total() - most) and also_other < (1 - LEAK_ERRORS) * sizes.total():
        return True
    return are_tags and _a_tag_names_a_class(rows, sizes)


def _a_tag_names_a_class(rows: Sequence[tuple[str, str, int]], sizes: Counter[str]) -> bool:
    tags = {cell: set(map(_words, json.loads(cell))) for cell, _, _ in rows}
    for name, size in sizes.items():
        fewer = min(size, sizes.total() - size)
        if fewer >= max(FEWEST_TO_JUDGE, LEAST_SHARE * sizes.total()):
            tag = _words(name)
            if (
                sum(count for cell, label, count in rows if (tag in tags[cell]) != (label == name))
                <= LEAK_ERRORS * fewer
            ):
                return True
    return False


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))
