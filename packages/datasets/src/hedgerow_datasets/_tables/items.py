"""Numbering the nodes or the hyperedges that the tables name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import HedgerowError, Indices, Side, tally

from .._long_arrays import pieces
from .cells import Texts
from .distinct import encode
from .raw import ROW_NAMES, RawTable, listing, quoted
from .streams import Cells


class Items(NamedTuple):
    """The nodes or hyperedges, in input order: those of their own table first.

    Attributes:
        ids: Each key column, as an Arrow array with a text for each item.
        of_membership: The item in each row of the membership table, or -1 where its key is blank.
        listed: How many of the items have a row in their own table.
    """

    side: Side
    ids: Mapping[str, Any]
    size: int
    of_membership: Indices
    listed: int

    @classmethod
    def of(cls, side: Side, keys: Sequence[str], memberships: RawTable, own: RawTable | None) -> Items:
        tables = [memberships] if own is None else [own, memberships]
        item, ids = number_keys([key_cells(table, side, keys) for table in tables])
        listed = len(item) - memberships.count
        items = cls(side, dict(zip(keys, ids, strict=True)), len(ids[0]), item[listed:], listed)
        if own is not None:
            _check_one_row_each(own, side, ids, item[: own.count])
        return items

    def name(self, item: int | np.integer) -> str:
        return _name(self.ids.values(), item)

    def own_rows(self) -> Indices:
        """Each item's row in its own table, or -1."""
        rows = np.arange(self.size)
        return np.where(rows < self.listed, rows, -1)

    def rows_in(self, table: RawTable) -> Indices:
        """Each item's row in a table that has at most one for it, or -1."""
        item, _ = number_keys([list(self.ids.values()), key_cells(table, self.side, list(self.ids))])
        return rows_of_items(item[self.size :], self.size)

    def is_member(self) -> NDArray[np.bool_]:
        return tally(pieces(self.of_membership), self.size) > 0

    def notes_on_matching(self, own: RawTable) -> Iterator[str]:
        unused = np.flatnonzero(~self.is_member()[: self.listed])
        if self.size > self.listed:
            unlisted = self._some(np.arange(self.listed, self.size))
            yield f"{own.source} has no row for {unlisted}, so their values are blank."
        if len(unused):
            yield f"{own.source} lists {self._some(unused)} that no membership names. They are kept, alone."

    def check_some_match(self, own: RawTable) -> None:
        if self.listed in (0, self.size):
            return
        if not self.is_member()[: self.listed].any():
            raise HedgerowError(
                f"No {self.side} of {own.source} is in the memberships: it has ids such as {quoted(self.name(0))}, "
                f"and they have {quoted(self.name(self.listed))}. Write them the same in both."
            )

    def _some(self, items: Indices) -> str:
        noun = f"{self.side}s" if len(items) > 1 else self.side
        return f"{len(items):,} {noun} ({listing([self.name(item) for item in items[:3]])})"


def without_copies(table: RawTable, side: Side, keys: Sequence[str]) -> RawTable:
    """A table that should have a row for each item, without the rows that only repeat an earlier one."""
    key_columns = key_cells(table, side, keys)
    item, ids = number_keys([key_columns])
    if len(ids[0]) == np.count_nonzero(item >= 0):
        return table
    is_shared = (item >= 0) & (np.bincount(item + 1)[item + 1] > 1)
    compared = [cells.filter(is_shared) for name, cells in table.columns.items() if name != ROW_NAMES]
    content, _ = number_keys([[pa.array(item[is_shared]), *compared]])
    is_copy = is_shared.copy()
    is_copy[np.flatnonzero(is_shared)[np.unique(content, return_index=True)[1]]] = False
    merged = table.filter(~is_copy)
    _check_one_row_each(merged, side, ids, item[~is_copy])
    note = f"Merged rows identical to an earlier one: {is_copy.sum():,}, first at {table.at(is_copy.argmax())}."
    return attrs.evolve(merged, notes=(*table.notes, note))


def _check_one_row_each(own: RawTable, side: Side, ids: Sequence[Any], item: Indices) -> None:
    is_wrong = item != np.arange(own.count)
    if not is_wrong.any():
        return
    row = is_wrong.argmax()
    if item[row] < 0:
        raise HedgerowError(
            f"{own.at(row)}: the {side} has no id. Fill it in, remove the row, or use another --{side}."
        )
    raise HedgerowError(
        f"{own.at(row)}: {side} {quoted(_name(ids, item[row]))} already has {own.place(int(item[row]))}, "
        f"which differs. Keep one row for each {side}."
    )


def _name(ids: Iterable[Any], item: int | np.integer) -> str:
    return ", ".join(texts[int(item)].as_py() for texts in ids)


def key_cells(table: RawTable, side: Side, keys: Sequence[str]) -> list[Cells]:
    return [table.columns[table.require(key, f"--{side}")] for key in keys]


def rows_of_items(item_of_row: Indices, count: int) -> Indices:
    """The row of each of `count` items, or -1 for one that has none."""
    rows = np.full(count, -1)
    known = np.flatnonzero((item_of_row >= 0) & (item_of_row < count))
    rows[item_of_row[known]] = known
    return rows


def number_keys(keys_by_table: Sequence[Sequence[Any]]) -> tuple[Indices, list[Any]]:
    """For the key columns of some tables end to end, a number for each row's key, and the keys' texts.

    Keys are numbered as they first appear. Only a key that is blank throughout is missing.
    """
    parts = (Texts.of(*cells) for cells in zip(*keys_by_table, strict=True))
    item, first = next(parts)
    ids = [first]
    for part in parts:
        stride = len(part.values) + 1
        item, pairs = encode(_pairs(item, part.codes, stride), len(item), pa.int64())
        earlier, last = (pa.array(codes - 1, mask=codes == 0) for codes in np.divmod(np.asarray(pairs), stride))
        ids = [*(texts.take(earlier) for texts in ids), part.values.take(last)]
    return item, [texts.fill_null("") if texts.null_count else texts for texts in ids]


def _pairs(first: Indices, second: Indices, stride: int) -> Iterator[Any]:
    for high, low in zip(pieces(first), pieces(second), strict=True):
        pairs = (high.astype(np.int64) + 1) * stride + low + 1
        yield pa.array(pairs, mask=pairs == 0)


def lookalikes(texts: Any) -> list[str]:
    """Two texts that differ only in case, outer spaces, a final stop or the spelling of a letter, if any do."""
    plain = Cells.of(texts).map(_plain)
    if all(piece.equals(texts[rows]) for rows, piece in plain.with_rows()):
        return []
    codes = Texts.of(plain).codes
    # Codes count up as they first appear, so a repeat does not pass all those before it. Blanks are alike too.
    is_repeat = codes <= np.maximum.accumulate(np.append(np.int32(-1), codes[:-1]))
    is_repeat[np.flatnonzero(codes < 0)[:1]] = False
    if not is_repeat.any():
        return []
    return list(texts.filter(codes == codes[is_repeat.argmax()])[:2].to_pylist())


def _plain(texts: Any) -> Any:
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return pc.ascii_trim(pc.ascii_lower(texts), " \t.")
    return pc.utf8_normalize(pc.utf8_trim(pc.utf8_lower(texts), " \t\u00a0."), "NFKD")
