"""Reading numbers as people write them: with either decimal mark, as money or percentages, or with a unit."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import number_spelling

from .cells import Texts
from .reading import Request, Values
from .spellings import Choice, choose

_SPACE = "[ \u00a0\u202f]"
_DIGITS = rf"(?:\d+(?:(?:,\d\d)*(?:[.,'’]|{_SPACE})\d{{3}})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+−]?\d+)?"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr\.?|zł"
_UNIT = (
    rf"{_SPACE}?(?:{_CURRENCY}|[%‰]|°\pL?|[kcm]?[gml]|[hsKM]|min|ms|[kKMGT]B)|{_SPACE}\pL{{1,7}}(?:/\pL{{1,3}}|[²³.])?"
)
_AMOUNT = (
    rf"(?P<opening>[-+−(]?)(?P<before>(?:{_CURRENCY})?){_SPACE}*(?P<sign>[-+−(]?)"
    rf"(?P<digits>{_DIGITS})(?P<closing>[-)]?)(?P<after>(?:{_UNIT})?)(?P<end>\)?)"
)
LOOKS_NUMERIC = rf"{_AMOUNT}|(?i:[-+−]?(inf|infinity|∞))"
_PARTS_IN = {"%": 100, "‰": 1000}


def read_numbers(request: Request, texts: Texts) -> Values:
    """A column has one unit, and a cell in another is odd."""
    digits, signs, units = _split(texts.values)
    unit, is_in_unit = _unit(request, texts, units)
    digits = Texts(texts.codes, pc.if_else(is_in_unit, digits, ""))
    has_marks = digits.matching(".*[.,].*").any()
    choice = _with_either_mark(request, digits) if has_marks else Choice(".", _parse(digits, "."))
    numbers = signs * choice.values
    if unit in _PARTS_IN:
        numbers[np.asarray(pc.equal(units, unit))] /= _PARTS_IN[unit]
    numbers[np.isinf(numbers)] = np.nan
    notes = choice.notes
    if (is_loss := (numbers < 0) & ~texts.matching(r"[^\d]*[-−].*")).any():
        notes = (*notes, f"{request.cell(texts.first(is_loss)[0])} is read as negative, as are all such.")
    values = Values(texts.per_row(numbers, np.nan), choice.spelling if has_marks else None, unit or None, notes)
    return request.with_odd_texts(values, texts, np.isnan(numbers), f"a number in {unit!r}" if unit else "a number")


def _split(values: Any) -> tuple[Any, NDArray[np.float64], Any]:
    """Each value's digits, its sign or NaN if that makes no sense, and its unit."""
    found = pc.extract_regex(values, f"^{_AMOUNT}$")

    def joined(*names: str) -> Any:
        parts = (pc.struct_field(found, name).fill_null("") for name in names)
        return pc.binary_join_element_wise(*parts, pa.scalar("", values.type))

    def is_among(texts: Any, *wanted: str) -> NDArray[np.bool_]:
        return np.asarray(pc.is_in(texts, pa.array(wanted, texts.type)))

    digits, marks = joined("digits"), joined("opening", "sign", "closing", "end")
    units = pc.utf8_trim_whitespace(joined("before", "after"))
    units = pc.replace_substring_regex(units, r"^(\pL{3,})s$", r"\1")  # 1 day and 2 days
    is_signed_first = is_among(joined("opening", "sign"), "-", "−") & is_among(marks, "-", "−")
    # Accountants write (3) or 3- for a loss. Beside a -3, only an amount such as (3.50) is taken for one.
    is_amount = np.asarray(pc.match_substring_regex(values, r"[.,%\p{Sc}]")) | (not is_signed_first.any())
    is_negative = is_signed_first | (is_amount & is_among(marks, "()", "-"))
    return digits, np.select([is_negative, is_among(marks, "", "+")], [-1.0, 1.0], np.nan), units


def _unit(request: Request, texts: Texts, units: Any) -> tuple[str, NDArray[np.bool_]]:
    """The run's unit or the commonest one, and which values are in it."""
    encoded = units.dictionary_encode()
    names = Texts(np.asarray(encoded.indices), encoded.dictionary)
    rows = dict(zip(names.values.to_pylist(), np.bincount(names.codes, texts.counts()), strict=True))
    currencies = names.values.filter(names.matching(_CURRENCY)).to_pylist()
    unit = request.unit or max(sorted(rows), key=rows.__getitem__, default="")
    if request.kind and not request.unit and unit not in currencies:
        unit = ""
    if not unit and len(currencies) == 1:
        [unit] = currencies
    # Money is often typed without its sign, but a bare 5 among percentages may be 5% or 500%.
    may_be_bare = unit in currencies or unit not in rows
    return unit, np.asarray(pc.is_in(units, pa.array([unit, ""] if may_be_bare else [unit], units.type)))


def _with_either_mark(request: Request, digits: Texts) -> Choice:
    options = request.options
    known = options.given("decimal") or request.spelling or options.decimal
    # 1.234 is a fraction, unless the file's semicolons hint at a country that groups thousands so.
    is_fraction = not request.table.semicolons and not digits.matching(".*,.*").any() and known != ","
    readings = {mark: _parse(digits, mark) for mark in ".,"}
    is_given = bool(options.given("decimal"))
    return choose(request, digits, readings, "--decimal", known, is_given, usual="." if is_fraction else None)


def _parse(texts: Texts, mark: str) -> NDArray[np.float64]:
    """NaN for each value that is not a number with this decimal mark."""
    spelling = number_spelling(mark)
    valid = texts.matching(spelling.pattern)
    plain = texts.values.filter(valid)
    replacements = [(old, new) for old, new in spelling.replacements if old != re.escape(new)]
    # One search is quicker than the replacements, and most columns need none.
    if pc.any(pc.match_substring_regex(plain, "|".join(old for old, _ in replacements))).as_py():
        for old, new in replacements:
            plain = pc.replace_substring_regex(plain, old, new)
    numbers = np.full(len(valid), np.nan)
    numbers[valid] = plain.cast(pa.float64())
    return numbers
