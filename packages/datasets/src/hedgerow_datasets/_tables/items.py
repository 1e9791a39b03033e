"""Numbering the nodes or the hyperedges that the tables name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import HedgerowError, Indices, Side

from .cells import Texts, as_text, objects
from .raw import RawTable, listing, quoted


class Items(NamedTuple):
    """The nodes or hyperedges, in input order: those of their own table first.

    Attributes:
        of_membership: The item in each row of the membership table, or -1 where its key is blank.
        listed: How many of the items have a row in their own table.
    """

    side: Side
    ids: Mapping[str, NDArray[np.object_]]
    size: int
    of_membership: Indices
    listed: int

    @classmethod
    def of(cls, side: Side, keys: Sequence[str], memberships: RawTable, own: RawTable | None) -> Items:
        tables = [memberships] if own is None else [own, memberships]
        parts = [
            Texts.of(_end_to_end([table.columns[table.require(key, f"--{side}")] for table in tables])) for key in keys
        ]
        item = _combine(parts)
        size = int(item.max(initial=-1)) + 1
        example = np.empty(size + 1, np.int64)
        example[item] = np.arange(len(item))
        ids = {
            key: np.append(objects(part.values), "")[part.codes[example[:size]]]
            for key, part in zip(keys, parts, strict=True)
        }
        items = cls(side, ids, size, item[len(item) - memberships.count :], len(item) - memberships.count)
        if own is not None:
            items._check_one_row_each(own, item[: own.count])
        return items

    def name(self, item: int | np.integer) -> str:
        return ", ".join(texts[item] for texts in self.ids.values())

    def own_rows(self) -> Indices:
        """Each item's row in its own table, or -1."""
        rows = np.arange(self.size)
        return np.where(rows < self.listed, rows, -1)

    def notes_on_matching(self, own: RawTable) -> Iterator[str]:
        used = np.zeros(self.size + 1, bool)
        used[self.of_membership] = True
        unused = np.flatnonzero(~used[: self.listed])
        if self.size > self.listed:
            unlisted = self._some(np.arange(self.listed, self.size))
            yield f"{own.source} has no row for {unlisted}, so their values are blank."
        if len(unused):
            yield f"{own.source} lists {self._some(unused)} that no membership names. They are kept, alone."

    def check_some_match(self, own: RawTable) -> None:
        if 0 < self.listed < self.size and not np.isin(self.of_membership, range(self.listed), kind="table").any():
            raise HedgerowError(
                f"No {self.side} of {own.source} is in the memberships: it has ids such as {quoted(self.name(0))}, "
                f"and they have {quoted(self.name(self.listed))}. Ids are text, and must be written the same in both."
            )

    def _some(self, items: Indices) -> str:
        return (
            f"{len(items):,} {self.side}{'s' * (len(items) > 1)} ({listing([self.name(item) for item in items[:3]])})"
        )

    def _check_one_row_each(self, own: RawTable, item: Indices) -> None:
        for row in np.flatnonzero(item != np.arange(own.count))[:1]:
            if item[row] < 0:
                raise HedgerowError(f"{own.at(row)}: the {self.side} has no id. Fill it in, or remove the row.")
            raise HedgerowError(
                f"{own.at(row)}: {self.side} {quoted(self.name(item[row]))} already has {own.place(int(item[row]))}. "
                f"Keep one row for each {self.side}."
            )


def _end_to_end(columns: Sequence[Any]) -> Any:
    texts = [as_text(cells) for cells in columns]
    return pa.chunked_array([c for cells in texts for c in getattr(cells, "chunks", [cells])], pa.large_string())


def _combine(parts: Sequence[Texts]) -> Indices:
    """One number for each distinct key, by first appearance. Only a key that is blank throughout is missing."""
    item = parts[0].codes.astype(np.int64)
    for part in parts[1:]:
        pairs = (item + 1) * (len(part.values) + 1) + part.codes + 1
        item = np.full(len(pairs), -1)
        item[pairs > 0] = pd.factorize(pairs[pairs > 0])[0]
    return item


def lookalikes(texts: NDArray[np.object_]) -> list[str]:
    """Two texts that differ only in case, outer spaces, a final stop or the spelling of a letter, if any do."""
    values = pa.array(texts, pa.large_string())
    plain = pc.utf8_trim(pc.utf8_lower(values), " \t\u00a0.")
    if not pc.all(pc.string_is_ascii(plain)).as_py():
        plain = pc.utf8_normalize(plain, "NFKD")
    if plain.equals(values):
        return []
    codes = Texts.of(plain).codes
    for code in codes[pd.Index(codes).duplicated()][:1]:
        return list(texts[codes == code][:2])
    return []
