"""Known ids and categories under another spelling, such as 7.0 for 7."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# Three digits after the mark may be thousands.
_NUMBER = re.compile(r"\+?(-?)0*(\d+)(?:[.,](?!\d{3}$)(\d*?)0*)?")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ t]00:00(?::00(?:\.0+)?)?")
# Spreadsheets keep a cell as text by an apostrophe before it.
_PADDING = " \t\r\n\u200b\ufeff'"


class Respellings(NamedTuple):
    """Texts that are unknown as written, each with the one known text that it equals in another spelling.

    Attributes:
        matched: Those for which that spelling is the file's own.
        doubtful: Those that may well be new, since the file writes others of their form as they are known.
    """

    matched: dict[str, str]
    doubtful: dict[str, str]


def respellings(texts: Iterable[str], known: Iterable[str]) -> Respellings:
    """Find which of one file's ids or categories are `known` ones, but for case, spaces, accents or zeros.

    Known texts of one form, such as whole numbers, are matched if the file respells more of them than it keeps.
    """
    texts, known = set(texts), set(known)
    pairs = _lookalikes(texts - known, known)
    if not pairs:
        return Respellings({}, {})
    claims = Counter(pairs.values())
    clear = {text: old for text, old in pairs.items() if claims[old] == 1 and old not in texts}
    respelled, kept = Counter(map(_form, clear.values())), Counter(map(_form, texts & known))
    matched = {text: old for text, old in clear.items() if respelled[_form(old)] > kept[_form(old)]}
    return Respellings(matched, {text: old for text, old in pairs.items() if text not in matched})


def _lookalikes(unknown: set[str], known: set[str]) -> dict[str, str]:
    keys = {text: plain(text) for text in sorted(unknown)}
    wanted, found = set(keys.values()), defaultdict[str, list[str]](list)
    for text in known if wanted else ():
        if (key := plain(text)) in wanted:
            found[key].append(text)
    return {text: found[key][0] for text, key in keys.items() if len(found[key]) == 1}


def plain(text: str) -> str:
    """What all spellings of a text have in common."""
    text = unicodedata.normalize("NFKC", text).strip(_PADDING).casefold()
    if number := _NUMBER.fullmatch(text):
        sign, whole, fraction = number.groups()
        return f"{sign}{whole}.{fraction or ''}"
    return day[1] if (day := _MIDNIGHT.fullmatch(text)) else text


def _form(text: str) -> tuple[bool, ...]:
    """What decides whether a program that respells texts changes this one."""
    has_spaces, has_leading_zero = text != text.strip(), len(text) > 1 and text.startswith("0")
    is_fraction = bool(_NUMBER.fullmatch(text)) and not text.lstrip("+-").isdecimal()
    return has_spaces, has_leading_zero, is_fraction, text.isascii(), text == text.lower(), text == text.upper()
