"""Telling sentences, names and opaque ids apart, from a sample of a column's distinct values."""

from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from .class_marks import FEWEST_TO_JUDGE

# In scripts without spaces, a word is taken to be about so many characters.
_WORD = r"[\p{Han}\p{Hiragana}]{1,2}|[\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,5}|[\pL\pM]{2,}"
_HASH = r"[0-9A-Za-z]*\d[A-Za-z]+\d[0-9A-Za-z]*"
_WORDS_IN_SENTENCE = 4
_LONGEST_JUDGED = 500
# Letters drawn at random have 0.23.
_LEAST_VOWELS = 0.28


def count_words(texts: Any) -> NDArray[np.int64]:
    return _count(texts, _WORD)


def wording_of(sample: Any) -> Literal["sentences", "names", "ids"]:
    """Names are any short values with words in them, such as titles and paths."""
    sample = pc.utf8_slice_codeunits(sample, 0, _LONGEST_JUDGED)
    if not len(sample) or _are_tokens(sample):
        return "ids"
    # What is left of a counter, such as "ticket 1042", is the same in every row.
    wordings = pc.replace_substring_regex(sample, rf"{_HASH}|\d+", "")
    words, variety = count_words(wordings), len(wordings.unique())
    if words.mean() >= _WORDS_IN_SENTENCE and variety > 1:
        return "sentences"
    is_varied = 3 * variety > len(sample) or (words.mean() >= 2 and variety >= FEWEST_TO_JUDGE)
    is_lettered = (words > 0).mean() >= 2 / 3 and _count(sample, r"\pL").sum() > _count(sample, r"\d").sum()
    return "names" if variety > 1 and is_varied and is_lettered else "ids"


def _are_tokens(sample: Any) -> bool:
    """Whether the values are of one length and cannot be spoken, as hashes, UUIDs and booking codes are."""
    lengths = np.asarray(pc.utf8_length(sample))
    if np.bincount(lengths).max() < 0.9 * len(sample) or _count(sample, r"[^!-~]").any():
        return False
    letters, vowels, digits = (_count(sample, pattern).sum() for pattern in (r"\pL", "(?i)[aeiouy]", r"\d"))
    return bool(vowels < _LEAST_VOWELS * letters or 2 * digits > letters)


def _count(texts: Any, pattern: str) -> NDArray[np.int64]:
    return np.asarray(pc.count_substring_regex(texts, pattern), np.int64)
