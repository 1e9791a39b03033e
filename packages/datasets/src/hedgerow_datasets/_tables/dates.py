"""Reading dates. A column may mix their formats, as long as each date can be read in only one way."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import HedgerowError, chunks

from .._long_arrays import collect
from .._packed_texts import objects
from .cells import Texts
from .raw import listing
from .reading import MOST, Request, Values
from .spellings import Choice, choose

ISO = "ISO8601"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*\.?"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)\pL*\.?,? "
LOOKS_DATED = (
    rf"({_WEEKDAY})?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?(st|nd|rd|th)?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}})(,?[ T]\d\d?:.*)?"
)
# What the formats have no place for.
_ORNAMENTS = (
    (rf"^{_WEEKDAY}| (UTC|GMT)$", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"(?i)\b(sep)t\b\.?|\b(\pL{3})\.", r"\1\2"),
    (r",( \d\d?:)", r"\1"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S %z", " %I:%M %p", " %I:%M:%S %p")
_SHAPES = {"%Y": "0000", "%y": "00", "%b": "aaa", "%B": "a{4,}", "%p": "aa", "%f": "0+", "%z": "[-+]00:?00"}


def _with_times(days: Iterable[str]) -> list[str]:
    return list(map("".join, product(days, _TIMES)))


_PLAIN = _with_times(
    [
        *(f"%d{mark}%{month}{mark}%{year}" for mark, month, year in product(" -", "bB", "Yy")),
        *("%d.%m.%Y", "%d.%m.%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
    ]
)
_DAY_FIRST, _MONTH_FIRST = (
    _with_times(f"%{first}{mark}%{second}{mark}%{year}" for mark, year in product("/-", "Yy"))
    for first, second in ("dm", "md")
)


def read_dates(request: Request, texts: Texts) -> Values:
    choice = _choice(request, texts)
    values = Values(texts.per_row(choice.values, "NaT"), choice.spelling, notes=choice.notes)
    return request.with_odd_texts(values, texts, np.isnat(choice.values), "a date")


def _choice(request: Request, texts: Texts) -> Choice:
    given = request.options.given("date_format")
    known = given or request.spelling or request.options.date_format
    if known and known not in (ISO, *_DAY_FIRST, *_MONTH_FIRST, *_PLAIN):
        dates, counts = parse_dates(texts.values, known), texts.counts()
        if counts[~np.isnat(dates)].sum() >= MOST * counts.sum():
            return Choice(known, dates)
    plain = texts.values
    for old, new in _ORNAMENTS:
        plain = pc.replace_substring_regex(plain, old, new)
    texts = Texts(texts.codes, plain)
    dates = parse_dates(pc.if_else(texts.matching(r"\d{4}\D\d\d?\D\d.*"), plain, ""), ISO)
    used = Counter({ISO: int(np.count_nonzero(~np.isnat(dates)))})
    dates, spelled_out = _fill(texts, dates, _PLAIN)
    used += spelled_out
    readings, formats_of, in_known_order = {}, {}, None
    for formats in (_DAY_FIRST, _MONTH_FIRST):
        reading, filled = _fill(texts, dates, formats)
        name = _commonest(filled, formats[0])
        readings[name], formats_of[name] = reading, filled
        in_known_order = name if known in formats else in_known_order
    choice = Choice(_commonest(used, ISO), dates)
    if any(formats_of.values()):
        choice = choose(request, texts, readings, "--date-format", in_known_order, bool(given))
        used += formats_of[choice.spelling]
    if len(used) > 1:
        note = f"Column {request.name!r} mixes the date formats {listing(sorted(used), 5)}, and each is read."
        return choice._replace(notes=(*choice.notes, note))
    return choice


def _commonest(formats: Counter[str], otherwise: str) -> str:
    return max(formats, key=formats.__getitem__, default=otherwise)


def _fill(texts: Texts, dates: NDArray[Any], formats: Iterable[str]) -> tuple[NDArray[Any], Counter[str]]:
    """The dates with the gaps that some formats fill, and how many each of them fills."""
    dates, gaps, filled = dates.copy(), np.flatnonzero(np.isnat(dates)), Counter[str]()
    # Values have few shapes, so each format is tried only on those that it could read.
    shapes = pc.replace_substring_regex(texts.values.take(gaps), r"\d", "0")
    shapes = pc.replace_substring_regex(shapes, r"\pL", "a").dictionary_encode()
    for format in formats:
        pattern = re.sub(r"%\w|[. ]", lambda part: _shape(part[0]), format)
        fits = np.asarray(pc.match_substring_regex(shapes.dictionary, f"^{pattern}$"))
        if fits.any():
            chosen = gaps[fits[np.asarray(shapes.indices)]]
            dates[chosen] = parse_dates(texts.values.take(chosen), format)
            filled[format] = int(np.count_nonzero(~np.isnat(dates[chosen])))
    return dates, +filled


def _shape(part: str) -> str:
    return {".": r"\.", " ": r"[\s\pZ]+", **_SHAPES}.get(part, "00?")


def parse_dates(values: Any, format: str) -> NDArray[np.datetime64]:
    """NaT for each value that is not a date in this format. Times with a zone become UTC."""
    parts = (_to_dates(objects(values[chunk]), format) for chunk in chunks(len(values)))
    return collect(parts, len(values), "datetime64[us]")


def _to_dates(values: Any, format: str) -> NDArray[np.datetime64]:
    try:
        dates = pd.to_datetime(values, format=format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise HedgerowError(f"--date-format {format!r} is not a format such as '%d/%m/%Y': {error}.") from error
    return np.asarray(dates.tz_localize(None), "datetime64[us]")
