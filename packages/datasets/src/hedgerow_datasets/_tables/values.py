"""Reading a column as numbers, dates or categories.

A spelling, such as the decimal comma, is taken only if it reads the whole column and no other reads it
differently. Otherwise the user is asked.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import Column, HedgerowError, chunks, number_spelling, tally

from .._long_arrays import collect, pieces
from .._packed_texts import objects
from .cells import Texts
from .options import Options
from .raw import RawTable, is_text, quoted
from .streams import Cells

Kind = Literal["numbers", "dates", "categories"]
Parser = Callable[[Texts, str], NDArray[Any]]

_MISSING = r"(?i:n/?a|#n/a|<na>|nan|nat|null|none|\\N|[-–—?.])"
_INFINITE = r"(?i:[-+−]?(inf|infinity|∞))"
_CODE = r"0\d+|\d{16,}"
_SPACES = " \u00a0\u202f'’"
_UNIT = r"(\s?[%‰°\p{Sc}]\pL?|\s\pL{1,7}\.?|[kcm]?[gml]|[hsKM]|min)"
_LOOKS_NUMERIC = (
    rf"[-+−(<>~\p{{Sc}}\s]*(\p{{Nd}}+([.,{_SPACES}]\d{{3}})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?{_UNIT}?[-)]?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*\.?"
_LOOKS_DATED = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([ T]\d\d?:.*)?"
)
_ISO = "ISO8601"
_DAYS = (
    *(f"%{order[0]}{mark}%{order[1]}{mark}%{year}" for order, mark, year in product(("dm", "md"), "/-", "Yy")),
    *(f"%d{mark}%{month}{mark}%{year}" for mark, month, year in product(" -", "bB", "Yy")),
    *("%d.%m.%Y", "%d.%m.%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_DATE_FORMATS = (_ISO, *map("".join, product(_DAYS, ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"))))


class Values(NamedTuple):
    """A typed column, with the decimal mark or date format that it showed, and a sentence for the user."""

    column: Column
    spelling: str | None = None
    note: str | None = None


def read_values(
    table: RawTable,
    name: str,
    options: Options,
    kind: Kind | None = None,
    spelling: str | None = None,
    semicolons: bool | None = None,
) -> Values:
    """Read a column as `kind`, or as whatever most of it looks like.

    The training data's `spelling` settles an ambiguous one, unless only one of the two files has `semicolons`.
    """
    cells = table.columns[name]
    if kind in (None, "numbers") and (numbers := _typed_numbers(cells)) is not None:
        return Values(_finite(table, name, numbers))
    if kind in (None, "dates") and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return Values(cells.to_numpy(lambda piece: piece.cast(pa.timestamp("us"), safe=False), "datetime64[us]"))
    if is_text(cells) and kind != "categories" and (plain := _read_plain(table, name, options, kind, spelling)):
        return plain
    texts = Texts.of(cells).tidy()
    if kind == "categories" or (kind is None and pa.types.is_dictionary(cells.type)):
        return Values(texts.categorical())
    missing = texts.matching(_MISSING)
    present = texts.without(missing)
    if kind is None:
        kind = _apparent_kind(present, options)
        if kind == "categories":
            return Values(texts.categorical())
        if kind == "numbers" and present.matching(_CODE).any() and present.matching(r"\d+").all():
            why = "its leading zeros or very many digits are the marks of a code, such as a postcode"
            return Values(texts.categorical(), note=f"Column {name!r} is not read as numbers: {why}.")
    is_written_otherwise = None not in (semicolons, table.semicolons) and semicolons != table.semicolons
    reader = _Reader(table, name, present, options, spelling, is_written_otherwise)
    values = reader.numbers() if kind == "numbers" else reader.dates()
    if missing.any():
        row, value = texts.first(missing)
        blank = f"{quoted(value)} in column {name!r} ({table.at(row)}) counts as a blank."
        return values._replace(note=f"{values.note} {blank}" if values.note else blank)
    return values


def _read_plain(table: RawTable, name: str, options: Options, kind: Kind | None, spelling: str | None) -> Values | None:
    """A short cut for the numbers and dates that programs write, where it gives what the long way would."""
    cells = table.columns[name]
    if options.date_format or all(piece.null_count == len(piece) for piece in cells):
        return None
    if kind != "numbers" and (dates := _cast(cells, "datetime64[us]")) is not None:
        return Values(dates)
    if kind == "dates" or (numbers := _cast(cells, "float64")) is None:
        return None
    if has_point := cells.contains(r"\."):
        doubtful = table.semicolons or "," in (options.decimal, spelling)
    else:
        doubtful = cells.contains(f"^(?:{_CODE})$")
    not_finite = sum(np.count_nonzero(~np.isfinite(part)) for part in pieces(numbers))
    if doubtful or (not_finite and not_finite > sum(piece.null_count for piece in cells)):
        return None
    return Values(numbers, "." if has_point else None)


def _cast(cells: Cells, dtype: str) -> NDArray[Any] | None:
    to = pa.from_numpy_dtype(np.dtype(dtype))
    try:
        # Arrow goes through a whole piece before it reports a failure, and the result needs room.
        next(piece for piece in cells if piece.null_count < len(piece)).drop_null()[:100].cast(to)
        return cells.to_numpy(lambda piece: piece.cast(to), dtype)
    except pa.ArrowInvalid:
        return None


def _typed_numbers(cells: Cells) -> NDArray[np.float64] | None:
    if pa.types.is_duration(cells.type):
        return cells.to_numpy(lambda piece: np.asarray(piece) / np.timedelta64(1, "s"), np.float64)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        numbers = cells.to_numpy(lambda piece: piece.cast(pa.float64(), safe=False), np.float64)
        is_code = pa.types.is_integer(cells.type) and any((np.abs(part) >= 1e15).any() for part in pieces(numbers))
        return None if is_code else numbers
    return None


def _finite(table: RawTable, name: str, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    if (infinite := np.isinf(numbers)).any():
        raise HedgerowError(
            f"{table.at(infinite.argmax())}: column {name!r} holds an infinite number. "
            f"Replace it with a number or a blank, or pass --ignore {name!r}."
        )
    return numbers


def _apparent_kind(texts: Texts, options: Options) -> Kind:
    rows = tally(pieces(texts.codes), len(texts.values))

    def mostly(chosen: NDArray[np.bool_]) -> bool:
        return bool(rows.any() and 2 * rows[chosen].sum() >= rows.sum())

    if options.date_format and mostly(~np.isnat(_parse_dates(texts, options.date_format))):
        return "dates"
    if mostly(texts.matching(f"{_LOOKS_NUMERIC}|{_INFINITE}")):
        return "numbers"
    return "dates" if mostly(texts.matching(_LOOKS_DATED)) else "categories"


def _parse_numbers(texts: Texts, mark: str) -> NDArray[np.float64]:
    """NaN for each value that is not a number with this decimal mark."""
    spelling = number_spelling(mark)
    valid = texts.matching(f"{spelling.pattern}|{_INFINITE}")
    plain = texts.values.filter(valid)
    replacements = [(old, new) for old, new in (*spelling.replacements, ("∞", "inf")) if old != re.escape(new)]
    # One search is quicker than the replacements, and most columns need none.
    if pc.any(pc.match_substring_regex(plain, "|".join(old for old, _ in replacements))).as_py():
        for old, new in replacements:
            plain = pc.replace_substring_regex(plain, old, new)
    numbers = np.full(len(valid), np.nan)
    numbers[valid] = plain.cast(pa.float64())
    return numbers


def _parse_dates(texts: Texts, format: str) -> NDArray[np.datetime64]:
    """NaT for each value that is not a date in this format. Times with a zone become UTC."""
    values = pc.if_else(texts.matching(r"\d{4}\D\d\d?\D\d.*"), texts.values, "") if format == _ISO else texts.values
    parts = (_to_dates(objects(values[chunk]), format) for chunk in chunks(len(values)))
    return collect(parts, len(values), "datetime64[us]")


def _to_dates(values: Any, format: str) -> NDArray[np.datetime64]:
    try:
        dates = pd.to_datetime(values, format=format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise HedgerowError(f"--date-format {format!r} is not a format such as '%d/%m/%Y': {error}.") from error
    return np.asarray(dates.tz_localize(None), "datetime64[us]")


class _Reader(NamedTuple):
    table: RawTable
    name: str
    texts: Texts
    options: Options
    known_spelling: str | None
    is_written_otherwise: bool

    def numbers(self) -> Values:
        marks = self.options.given("decimal") or (".," if self.texts.matching(".*[.,].*").any() else ".")
        readings = self._readings(_parse_numbers, marks, "a number", "--decimal")
        known = self.known_spelling or self.options.decimal
        # 1.234 is a fraction, unless the file's semicolons hint at a country that groups thousands so.
        is_fraction = not self.table.semicolons and not self.texts.matching(".*,.*").any()
        if len(readings) > 1 and is_fraction and known != ",":
            readings = {".": readings["."]}
        mark, numbers, note = self._only(readings, known, "--decimal")
        column = _finite(self.table, self.name, self.texts.per_row(numbers, np.nan))
        return Values(column, mark if len(marks) > 1 else None, note)

    def dates(self) -> Values:
        given, known = self.options.given("date_format"), self.known_spelling or self.options.date_format
        first = Texts(self.texts.codes, self.texts.values.filter(self.texts.matching(_LOOKS_DATED))[:1])
        formats = [_ISO]
        if not given and np.isnat(_parse_dates(first, _ISO)).any():
            formats = [format for format in _DATE_FORMATS if not np.isnat(_parse_dates(first, format)).any()]
        if expected := given or known:
            formats = [expected, *formats]
        readings = self._readings(_parse_dates, formats or [_ISO], "a date", "--date-format")
        if given in readings:
            readings = {given: readings[given]}
        format, dates, note = self._only(readings, known, "--date-format")
        return Values(self.texts.per_row(dates, "NaT"), format, note)

    def _readings(self, parse: Parser, spellings: Iterable[str], what: str, flag: str) -> Mapping[str, NDArray[Any]]:
        """The column under each spelling that reads all of it."""
        tried = {spelling: parse(self.texts, spelling) for spelling in dict.fromkeys(spellings)}
        whole = {spelling: values for spelling, values in tried.items() if not np.isnan(values).any()}
        if not whole:
            row, value = self.texts.first(min(map(np.isnan, tried.values()), key=np.count_nonzero))
            otherwise = "" if self.options.like else f"--categorical {self.name!r} or "
            raise HedgerowError(
                f"{self.table.at(row)}: {quoted(value)} in column {self.name!r} cannot be read as {what}. "
                f"Correct it, give its spelling with {flag}, or pass {otherwise}--ignore {self.name!r}."
            )
        return whole

    def _only(
        self, readings: Mapping[str, NDArray[Any]], known: str | None, flag: str
    ) -> tuple[str, NDArray[Any], str | None]:
        """The one reading. Where two differ, the `known` spelling of the training data settles it, with a note."""
        spelling = known if known and known in readings else next(iter(readings))
        values = readings[spelling]
        for other, other_values in readings.items():
            if (differs := values != other_values).any():
                row, value = self.texts.first(differs)
                doubt = f"{self.table.at(row)}: {quoted(value)} in column {self.name!r} can be read in two ways."
                if spelling != known or self.is_written_otherwise:
                    raise HedgerowError(f"{doubt} Pass {flag} {spelling!r} or {flag} {other!r}.")
                return spelling, values, f"{doubt} It is read with {flag} {spelling!r}, as in training."
        return spelling, values, None
