"""Reading cells that list several values, as in ['a', 'b'] or a|b, as sets of tags."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from .._packed_texts import objects
from .cells import Texts
from .reading import MOST, Request, UnreadableError, Values
from .wording import count_words

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_ITEM = re.compile(rf"""{_STRING}|[^,\s][^,]*""", re.DOTALL)
# As JSON, Python, NumPy, Spark, PostgreSQL and R write a list.
_BRACKETED = re.compile(r"""\[(.*)\]|\{(.*)\}|c\((.*)\)|\((["'].*|)\)|(?:set\(|character\(0)()\)""", re.DOTALL)
_RECORD = re.compile(rf"\{{\s*{_STRING}\s*:|\[\s*[\[{{]")
_NULLS = ("null", "None", "nan", "NA", "NULL")
_WORDS_IN_TAG, _WORDS_IN_RECURRING_TAG = 3, 6


def read_tags(request: Request, texts: Texts) -> Values:
    separator = None if request.table.is_nested(request.name) else _separator(request, texts)
    cells = [_tags(text, separator) for text in objects(texts.values)]
    is_odd = np.array([tags is None for tags in cells], bool)
    if not request.kind and texts.counts()[~is_odd].sum() < MOST * texts.counts().sum():
        raise UnreadableError("it holds records or lists of lists")
    lists = [None if tags is None else json.dumps(sorted(tags), ensure_ascii=False) for tags in cells]
    merged = Texts.of(pa.array(lists, pa.large_string()))
    column = Texts(texts.per_row(merged.codes, -1), merged.values).categorical("tags")
    return request.with_odd_texts(Values(column, separator), texts, is_odd, "a list of tags")


def _separator(request: Request, texts: Texts) -> str | None:
    """New data keeps the run's separator, unless it plainly has another."""
    if request.spelling and texts.matching(rf"(?s).*[{re.escape(request.spelling)}].*").any():
        return request.spelling
    sample = texts.sample()
    return None if _are_bracketed(sample) else _apparent_separator(sample) or request.spelling


def look_like_tags(sample: Any) -> bool:
    """Of a sample of a column's distinct values."""
    return _are_bracketed(sample) or _apparent_separator(sample) is not None


def _are_bracketed(sample: Any) -> bool:
    texts = [text for text in sample.to_pylist() if _BRACKETED.fullmatch(text) and not _RECORD.match(text)]
    if any(text.startswith('c("') for text in texts):  # R writes a list of one without its brackets.
        return True
    if not texts or len(texts) < min(MOST * len(sample), max(len(sample) - 1, 2)):
        return False
    # A title may stand in brackets too, and so may a UUID.
    if any(re.search(r"""^c?.\s*["']""", text) for text in texts):
        return True
    return (
        any("," in text for text in texts)
        and _mean_words([tag for text in texts for tag in _tags(text) or ()]) <= _WORDS_IN_TAG
    )


def _apparent_separator(sample: Any) -> str | None:
    texts = sample.to_pylist()
    return next((mark for mark in "|;," if _separates(mark, texts)), None)


def _separates(mark: str, texts: list[str]) -> bool:
    """Tags recur in other company, or are short. The parts of a title or a sentence do neither."""
    cells = [{part.strip() for part in text.split(mark)} - {""} for text in texts]
    several = [parts for parts in cells if len(parts) > 1]
    if not several or 20 * len(several) < len(cells):
        return False
    cells_with = Counter(part for parts in cells for part in parts)
    listed = [part for parts in several for part in parts]
    lone = [part for part, count in cells_with.items() if count == 1]
    recur = (
        np.mean([cells_with[part] > 1 for part in listed]) >= MOST and _mean_words(listed) <= _WORDS_IN_RECURRING_TAG
    )
    # "Doe, Jane" and "Title | Site" are forms with fixed places, and lists vary in length.
    is_form = max(Counter(map(len, cells)).values()) > MOST * len(cells)
    if mark == ",":
        return bool(recur and not is_form and _mean_words(list(cells_with)) <= _WORDS_IN_TAG)
    are_short = _mean_words(lone) <= (1.5 if is_form and max(map(len, cells)) <= 3 else _WORDS_IN_TAG)
    return bool(
        (recur and _mean_words(lone) <= _WORDS_IN_RECURRING_TAG) or (are_short and 3 * len(several) >= len(cells))
    )


def _mean_words(texts: list[str]) -> float:
    return float(count_words(pa.array(texts)).mean()) if texts else 0


def _tags(text: str, separator: str | None = None) -> set[str] | None:
    """None for a record or a list of lists."""
    if _RECORD.match(text):
        return None
    if (found := _BRACKETED.fullmatch(text)) and not (separator and separator in text and separator != ","):
        items = [_unquoted(item.strip()) for item in _items(found[found.lastindex or 0])]
    else:
        items = text.split(separator) if separator else [text]
    return {unicodedata.normalize("NFC", item.strip()) for item in items} - {""}


def _items(listed: str) -> list[str]:
    is_from_numpy = re.fullmatch(r"[\d\s.-]*", listed)
    return listed.split() if is_from_numpy else _ITEM.findall(listed)


def _unquoted(item: str) -> str:
    if not re.fullmatch(_STRING, item):
        return "" if item in _NULLS else re.sub(r"^(-?\d+)\.0*$", r"\1", item)
    if "\\" in item:
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            text: str = json.loads(item) if item[0] == '"' else ast.literal_eval(item)
            return text.encode(errors="replace").decode()
    return item[1:-1]
