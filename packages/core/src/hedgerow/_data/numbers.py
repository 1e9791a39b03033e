"""How people write numbers."""

import re
from typing import NamedTuple


class NumberSpelling(NamedTuple):
    """Numbers with one decimal mark, as regular expressions that Python and Arrow both read.

    Attributes:
        pattern: Matches such a number, with or without marks between its thousands.
        replacements: Each pattern and its replacement, which in turn make it a number that programs read.
    """

    pattern: str
    replacements: tuple[tuple[str, str], ...]


def number_spelling(mark: str) -> NumberSpelling:
    """The spelling of numbers whose decimal mark is "." or ","."""
    group, point = f"[{'.' if mark == ',' else ','} \u00a0\u202f'’]", re.escape(mark)
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""  # 12,34,567, as in India
    whole = rf"(\d+{lakhs}|[1-9]\d?\d?({group}\d{{3}})+)"
    pattern = rf"[-+−]?({whole}({point}\d*)?|{point}\d+)([eE][-+−]?\d+)?"
    return NumberSpelling(pattern, ((group, ""), (point, "."), ("−", "-")))
