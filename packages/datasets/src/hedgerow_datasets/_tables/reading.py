"""What the readers of each kind of column share: what they are asked, what they give, and the rule for odd cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow import Column, ColumnKind, HedgerowError

from .cells import Texts, as_text
from .class_marks import FEWEST_TO_JUDGE
from .options import Options
from .raw import RawTable, quoted

MISSING = r"(?i:n/?a|#n/a|<na>|nan|nat|null|none|\\N|[-–—?.])"
# A column is of a kind if this share of its filled cells is.
MOST = 0.8


class UnreadableError(HedgerowError):
    """A column that cannot be a feature as it stands."""


class OtherKindError(UnreadableError):
    """Too few of a column's cells are of the kind that was tried."""


class Values(NamedTuple):
    """A typed column.

    Attributes:
        spelling: The decimal mark, date format or separator of tags that it showed.
        unit: What stood beside its numbers, such as "$".
        notes: Sentences for the user.
        has_odd_cells: Whether some cells could not be read, and are blank.
        has_words: Whether its categories would do as free text.
    """

    column: Column
    spelling: str | None = None
    unit: str | None = None
    notes: tuple[str, ...] = ()
    has_odd_cells: bool = False
    has_words: bool = False


class Request(NamedTuple):
    """A column to read, as `kind` or as what it looks like. The fields after that tell how a run's data had it."""

    table: RawTable
    name: str
    options: Options
    kind: ColumnKind | None = None
    spelling: str | None = None
    unit: str | None = None
    semicolons: bool | None = None
    width: int | None = None

    def cell(self, row: int) -> str:
        """A cell and its place, for a message."""
        piece, start = next(
            (piece, rows.start) for rows, piece in self.table.columns[self.name].with_rows() if row < rows.stop
        )
        [value] = as_text(piece[row - start : row - start + 1]).to_pylist()
        return f"{self.table.at(row)}: {quoted(value)} in column {self.name!r}"

    def with_odd_cells(self, values: Values, is_odd: NDArray[np.bool_], filled: int, what: str) -> Values:
        """Note the rows that are not `what` and so are blank, unless they are too many for that."""
        if not (odd := int(np.count_nonzero(is_odd))):
            return values
        fault = f"{self.cell(int(is_odd.argmax()))} cannot be read as {what}"
        others = f", nor can {odd - 1:,} more" if odd > 1 else ""
        # A run's feature has no other kind to turn to, and a few rows of new data may all happen to be odd.
        is_too_many = odd >= FEWEST_TO_JUDGE and 2 * odd > filled if self.kind else filled - odd < MOST * filled
        if is_too_many:
            raise OtherKindError(f"{fault}{others}.")
        note = f"{fault}{others}, so {'they are blanks' if others else 'it is a blank'}."
        return values._replace(notes=(*values.notes, note), has_odd_cells=True)

    def with_odd_texts(self, values: Values, texts: Texts, is_odd: NDArray[np.bool_], what: str) -> Values:
        """The same, given the odd ones among the distinct values."""
        if not is_odd.any():
            return values
        return self.with_odd_cells(values, texts.per_row(is_odd, False), int(texts.counts().sum()), what)
