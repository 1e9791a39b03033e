"""Reading a column as the kind that most of its cells look like, or as the kind that is asked for."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import Categorical, ColumnKind

from .._long_arrays import pieces
from .._packed_texts import PackedTexts, TextKind
from .amounts import LOOKS_NUMERIC, read_numbers
from .cells import Texts
from .dates import LOOKS_DATED, parse_dates, read_dates
from .raw import is_text, quoted
from .reading import MISSING, MOST, OtherKindError, Request, Values
from .sorted_texts import sorted_texts
from .streams import Cells
from .tags import look_like_tags, read_tags
from .vectors import LOOKS_LIKE_VECTOR, holds_numbers, read_vectors
from .wording import wording_of

_CODE = r"0\d+|\d{16,}"


def read_values(request: Request) -> Values:
    """Raises `UnreadableError` if the column is ambiguous, or is not of the kind that is asked for."""
    if values := _read_typed(request):
        return values
    texts = sorted_texts(request.table.columns[request.name])
    if request.kind in ("categories", "text"):
        return Values(_categorical(texts, request.kind))
    missing = texts.matching(MISSING)
    notes: tuple[str, ...] = ()
    for kind in [request.kind] if request.kind else _apparent_kinds(request, texts, missing):
        present = texts.without(missing)
        if kind == "numbers" and not request.kind and _are_codes(present):
            why = "its leading zeros or very many digits are the marks of a code, such as a postcode"
            notes = (f"Column {request.name!r} is not read as numbers: {why}.",)
            break
        try:
            return _with_missing(request, _read_as(kind, request, present), texts, missing)
        except OtherKindError as error:
            if request.kind:
                raise
            notes = notes or (f"{error} So the column is not read as {kind}.",)
    wording = wording_of(texts.sample())
    column = _categorical(texts, "text" if wording == "sentences" else "categories")
    return Values(column, notes=notes, has_words=wording == "names")


def _read_typed(request: Request) -> Values | None:
    """A column that need not be looked at as text."""
    cells, kind = request.table.columns[request.name], request.kind
    if kind in (None, "numbers") and (numbers := _typed_numbers(cells)) is not None:
        return _finite(request, numbers)
    if kind in (None, "dates") and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return Values(cells.to_numpy(lambda piece: piece.cast(pa.timestamp("us"), safe=False), "datetime64[us]"))
    if kind == "vectors" or (kind is None and holds_numbers(cells)):
        return read_vectors(request)
    return _read_plain(request) if is_text(cells) and kind in (None, "numbers", "dates") else None


def _read_as(kind: ColumnKind, request: Request, texts: Texts) -> Values:
    if kind == "numbers":
        return read_numbers(request, _with_narrow_digits(texts))
    if kind == "dates":
        return read_dates(request, _with_narrow_digits(texts))
    return (read_vectors(request) if kind == "vectors" else None) or read_tags(request, texts)


def _apparent_kinds(request: Request, texts: Texts, missing: NDArray[np.bool_]) -> list[ColumnKind]:
    """The kinds that are worth trying, in turn."""
    cells = request.table.columns[request.name]
    sample = _with_narrow_digits(Texts(texts.codes, texts.sample(texts.counts() * ~missing)))

    def share(chosen: NDArray[np.bool_]) -> float:
        return float(chosen.mean()) if len(chosen) else 0

    is_vector = not holds_numbers(cells) and share(sample.matching(LOOKS_LIKE_VECTOR)) >= MOST
    if request.table.is_nested(request.name):
        return ["vectors" if is_vector else "tags"]
    if pa.types.is_dictionary(cells.type):
        return []
    format = request.options.date_format
    looks: list[tuple[ColumnKind, bool]] = [
        ("dates", bool(format and share(~np.isnat(parse_dates(sample.values, format))) >= 0.5)),
        ("vectors", is_vector and share(sample.matching(LOOKS_NUMERIC)) < MOST),
        ("dates", share(sample.matching(LOOKS_DATED)) >= 0.5),
        ("numbers", share(sample.matching(LOOKS_NUMERIC)) >= 0.5),
        ("tags", look_like_tags(texts.sample(~missing))),
    ]
    return list(dict.fromkeys(kind for kind, is_like in looks if is_like))


def _with_narrow_digits(texts: Texts) -> Texts:
    """East Asian keyboards type digits and their marks at full width."""
    if not (is_wide := texts.matching(".*[\uff10-\uff19].*")).any():
        return texts
    return Texts(texts.codes, pc.if_else(is_wide, pc.utf8_normalize(texts.values, "NFKC"), texts.values))


def _are_codes(texts: Texts) -> bool:
    is_other_number = texts.matching(LOOKS_NUMERIC) & ~texts.matching(r"\d+")
    return bool(texts.matching(_CODE).any() and not is_other_number.any())


def _categorical(texts: Texts, kind: TextKind) -> Categorical:
    return Categorical(texts.codes, PackedTexts.of(texts.values), kind)


def _with_missing(request: Request, values: Values, texts: Texts, missing: NDArray[np.bool_]) -> Values:
    if not missing.any():
        return values
    row, value = texts.first(missing)
    note = f"{quoted(value)} in column {request.name!r} ({request.table.at(row)}) counts as a blank."
    return values._replace(notes=(*values.notes, note))


def _read_plain(request: Request) -> Values | None:
    """A short cut for the numbers and dates that programs write, where it gives what the long way would."""
    cells, options = request.table.columns[request.name], request.options
    if options.date_format or all(piece.null_count == len(piece) for piece in cells):
        return None
    if request.kind != "numbers" and (dates := _cast(cells, "datetime64[us]")) is not None:
        return Values(dates)
    if request.kind == "dates" or (numbers := _cast(cells, "float64")) is None:
        return None
    if has_point := cells.contains(r"\."):
        doubtful = request.table.semicolons or "," in (options.decimal, request.spelling)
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


def _finite(request: Request, numbers: NDArray[np.float64]) -> Values:
    """The column's type says that it holds numbers, however many of them are infinite."""
    if not (infinite := np.isinf(numbers)).any():
        return Values(numbers)
    numbers[infinite] = np.nan
    note = f"{request.cell(int(infinite.argmax()))} is infinite, so it is a blank, as are all such."
    return Values(numbers, notes=(note,))
