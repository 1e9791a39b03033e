"""Dividing the labelled items into training, validation and test."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import HedgerowError, suggest
from .chunks import chunks, tally
from .clock import as_times, time_column, times_of
from .hashing import column_hashes, id_hashes, incidence_hashes, scramble
from .relations import Relations
from .store import IncidenceStore, Side
from .table import NO_SPLIT, SPLITS, TEST, TRAIN, VALID, Categorical, Column, Indices, Level, Mask, is_blank

Split = NDArray[np.int8]
Shares = tuple[float, ...]
_METHODS = ("given", "random", "stratified", "column:NAME", "time:NAME", "group:NAME")
# Fewer blanks than these are slips, and not what is to be predicted.
_FEWEST_BLANKS, _LEAST_BLANK_SHARE = 10, 0.01


def unit_side(level: Level) -> Side:
    """What is kept whole. An incidence's label tells on the others in its hyperedge."""
    return "hyperedge" if level == "incidence" else level


def units_of(store: IncidenceStore, level: Level) -> tuple[Side, Indices]:
    """That side, and each item's unit in it."""
    return unit_side(level), store.index("hyperedge") if level == "incidence" else np.arange(store.count(level))


def count_per_unit(store: IncidenceStore, level: Level, chosen: NDArray[np.bool_]) -> NDArray[np.int32]:
    """How many of the chosen items each unit holds."""
    side, unit = units_of(store, level)
    return tally((unit[chunk][chosen[chunk]] for chunk in chunks(len(unit))), store.count(side), np.int32)


def divides_hyperedges(store: IncidenceStore, level: Level, parts: Split) -> bool:
    """Whether some hyperedge has both training and held-out incidences."""
    trained, held_out = (count_per_unit(store, level, chosen) > 0 for chosen in (parts == TRAIN, parts > TRAIN))
    return bool((trained & held_out).any())


def units_holding(store: IncidenceStore, level: Level, chosen: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """The units that hold a chosen item, and for each chosen item its unit's place among them."""
    holds, unit = count_per_unit(store, level, chosen) > 0, units_of(store, level)[1]
    place = holds.cumsum(dtype=np.int32) - 1
    return np.flatnonzero(holds), np.concatenate([place[unit[chunk][chosen[chunk]]] for chunk in chunks(len(unit))])


def blanks_beside_labels(store: IncidenceStore, level: Level, blank: NDArray[np.bool_]) -> tuple[float, float]:
    """The share of blank incidences with a label in their hyperedge, and the share of blanks in such hyperedges."""
    if level != "incidence":
        return 0.0, 1.0
    sizes, blanks = store.grouping("hyperedge").sizes, count_per_unit(store, level, blank)
    is_partial = (blanks > 0) & (blanks < sizes)
    beside = int(blanks[is_partial].sum())
    if beside < max(_FEWEST_BLANKS, _LEAST_BLANK_SHARE * (len(blank) - blanks[~is_partial].sum())):
        return 0.0, 1.0
    of_main = int(blanks[Relations(store).is_main("hyperedge")].sum())
    return beside / of_main, beside / int(sizes[is_partial].sum())


def share_to_split_within(store: IncidenceStore, level: Level, method: str) -> float:
    """The share of hyperedges to split label by label, so that held-out labels look like the data's blanks."""
    labels = store.table(level).labels
    if labels is None or method not in ("random", "stratified"):
        return 0.0
    return round(blanks_beside_labels(store, level, labels.codes < 0)[0], 2)


def independent_groups(store: IncidenceStore, level: Level, method: str, items: Indices) -> NDArray[np.uint64]:
    """A key for each of some labelled items, equal for those of one hyperedge, or of one group of the split."""
    side, unit = units_of(store, level)
    keys = id_hashes(store, side, 0)
    if method.startswith("group:"):
        splitter = _Splitter(store, level, (), 0)
        keys[splitter.units] = splitter.group_keys(method.removeprefix("group:"))
    return keys[unit[items]]


def given_split(store: IncidenceStore, level: Level) -> Split | None:
    side, unit = units_of(store, level)
    own, of_units = store.table(level).split, store.table(side).split
    if level == "hyperedge" and own is None and (of_members := store.table("incidence").split) is not None:
        # Where no level is labelled, a membership table's split column is left with the incidences.
        own = np.full(store.count(level), NO_SPLIT, np.int8)
        np.maximum.at(own, store.index("hyperedge"), of_members)
    return own if own is not None or of_units is None else of_units[unit]


def split(
    store: IncidenceStore,
    level: Level,
    method: str = "random",
    *,
    shares: Shares = (0.7, 0.15, 0.15),
    seed: int = 0,
    valid_values: tuple[str, ...] = (),
    test_values: tuple[str, ...] = (),
    within: float | None = None,
) -> Split:
    """For each item of a level: 0 train, 1 valid, 2 test, or -1 if it has no label or no part.

    Random choices follow a seeded hash of the ids, so the order of the rows does not matter.

    Args:
        store: The hypergraph.
        level: The labelled level.
        method: "given", "random", "stratified", "column:NAME", "time:NAME" or "group:NAME".
        shares: The sizes of the three parts.
        seed: Fixes the random choices.
        valid_values: For "column:NAME", the values that mark validation.
        test_values: For "column:NAME", the values that mark test. All other values mark training.
        within: The share of hyperedges whose incidences are split one by one, and not together. By default, the
            share of the data's blanks that sit beside known labels.
    """
    splitter = _Splitter(store, level, shares, seed)
    kind, _, name = method.partition(":")
    within = share_to_split_within(store, level, method) if within is None else within
    if within and (level != "incidence" or method not in ("given", "random", "stratified")):
        raise HedgerowError("split_within needs incidence labels, and a split that is random, stratified or given.")
    if method == "given":
        parts = splitter.given(within)
    elif method in ("random", "stratified"):
        parts = splitter.at_random(within, is_stratified=method == "stratified")
    elif kind == "column" and name:
        parts = splitter.by_values(name, valid_values or ("valid",), test_values or ("test",))
    elif kind == "time" and name:
        parts = splitter.by_time(name)
    elif kind == "group" and name:
        parts = _cut(scramble(splitter.group_keys(name), seed), shares)[splitter.unit]
    else:
        raise HedgerowError(f"There is no split called {method!r}. Choose from: {', '.join(_METHODS)}.")
    if not (parts == TRAIN).any():
        raise HedgerowError(f"The split {method!r} leaves no labelled {level} for training.")
    result = np.full(store.count(level), NO_SPLIT, np.int8)
    result[splitter.labelled] = parts
    return result


def split_further(
    store: IncidenceStore,
    level: Level,
    method: str,
    *,
    used: Mask,
    learned: Mask,
    held_out: int,
    seed: int,
    within: float,
) -> Split:
    """A split of the `used` labels, for a model that has already `learned` from some. Those stay in training.

    So does all that must lie in one part with them, or that is no later. Of the rest, about `held_out` labels, but
    at most half, go to validation and test in equal parts. A method that is not by time or group draws at random.
    """
    splitter = _Splitter(store, level, (), seed)
    (kind, _, name), is_learned = method.partition(":"), learned[splitter.labelled]
    keys: NDArray[Any]
    if kind == "time":
        keys = splitter.times(name)[splitter.unit]
        is_free = np.isfinite(keys) & (keys > keys[is_learned].max())
    else:
        keys = (scramble(splitter.group_keys(name), seed) if kind == "group" else splitter.keys)[splitter.unit]
        if within:
            alone = splitter.is_divided(within)[splitter.unit] | np.isin(keys, keys[is_learned])
            keys[alone] = incidence_hashes(store, seed, np.flatnonzero(splitter.labelled)[alone])
        is_free = ~np.isin(keys, keys[is_learned])
    is_free &= used[splitter.labelled]
    result = np.where(used, np.int8(TRAIN), np.int8(NO_SPLIT))
    if is_free.any():
        share = min(0.5, held_out / is_free.sum())
        result[np.flatnonzero(splitter.labelled)[is_free]] = _cut(keys[is_free], (1 - share, share / 2, share / 2))
    return result


def _cut(keys: NDArray[Any], shares: Shares) -> Split:
    """Cut in the order of the keys, as near to the shares as is possible while equal keys stay together."""
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    ends, total = np.cumsum(sizes), len(keys)
    wanted = [int(total * share / sum(shares) + 1e-9) for share in shares]
    train, valid = (int(np.abs(ends - end).argmin()) + 1 for end in np.cumsum(wanted[:2]))
    # However few the groups, each part that was asked for gets one if there is one to spare.
    valid_least, test_least = (int(share > 0) for share in shares[1:])
    train = max(1, min(train, len(sizes) - valid_least - test_least))
    valid = max(train + valid_least, min(valid, len(sizes) - test_least)) if test_least else len(sizes)
    return np.digitize(group, [train, valid]).astype(np.int8)


def _cut_each(keys: NDArray[Any], strata: Indices, shares: Shares) -> Split:
    parts = np.empty(len(keys), np.int8)
    for chosen in (strata == stratum for stratum in np.unique(strata)):
        parts[chosen] = _cut(keys[chosen], shares)
    return parts


class _Splitter:
    """Works on the units that hold a labelled item, and returns a part for each labelled item."""

    def __init__(self, store: IncidenceStore, level: Level, shares: Shares, seed: int) -> None:
        labels = store.table(level).labels
        if labels is None or not (labels.codes >= 0).any():
            raise HedgerowError(f"No {level} has a label, so there is nothing to train on.")
        self.store, self.level, self.shares, self.seed = store, level, shares, seed
        self.labels, self.labelled, self.side = labels, labels.codes >= 0, unit_side(level)
        self.units, self.unit = units_holding(store, level, self.labelled)
        self.keys = id_hashes(store, self.side, seed)[self.units]

    def given(self, within: float) -> Split:
        given = given_split(self.store, self.level)
        if given is None:
            raise HedgerowError("The data has no split of its own. Import it with --split-column.")
        if within and (given == VALID).any():
            return given[self.labelled]
        return self._with_validation(self._per_unit(given[self.labelled], self.unit, "the split"))[self.unit]

    def at_random(self, within: float, is_stratified: bool) -> Split:
        """A hyperedge of labelled incidences that is kept whole counts under its rarest class."""
        strata = self._rarities() if is_stratified else np.zeros(len(self.unit), np.int8)
        rarest = np.full(len(self.units), strata.max())
        np.minimum.at(rarest, self.unit, strata)
        is_divided = self.is_divided(within)
        of_units = np.empty(len(self.units), np.int8)
        of_units[~is_divided] = _cut_each(self.keys[~is_divided], rarest[~is_divided], self.shares)
        parts = of_units[self.unit]
        if (alone := is_divided[self.unit]).any():
            keys = incidence_hashes(self.store, self.seed, np.flatnonzero(self.labelled)[alone])
            parts[alone] = _cut_each(keys, strata[alone], self.shares)
        return parts

    def is_divided(self, within: float) -> Mask:
        """Which units are split label by label."""
        return np.asarray(scramble(self.keys, self.seed) / 2**64 < within)

    def _rarities(self) -> Indices:
        """For each labelled item, the rank of its class from the rarest up."""
        code = self.labels.codes[self.labelled]
        counts = tally([code], len(self.labels.categories))
        if np.count_nonzero(counts == 1) > len(code) / 2:
            raise HedgerowError("A stratified split needs classes, but most labels occur once. Use --split random.")
        return np.argsort(np.lexsort((self.labels.categories.astype(str), counts))).astype(np.int32)[code]

    def by_values(self, name: str, valid_values: tuple[str, ...], test_values: tuple[str, ...]) -> Split:
        column, unit = self._column(name)
        values = column.texts() if isinstance(column, Categorical) else column
        parts = np.full(len(values), TRAIN, np.int8)
        for part, wanted in ((VALID, valid_values), (TEST, test_values)):
            for value in wanted:
                try:
                    found = values == np.array(value).astype(values.dtype)
                except ValueError:
                    found = np.zeros(len(values), bool)
                if not found.any() and (part, value) != (VALID, "valid"):
                    raise HedgerowError(f"Column {name!r} never holds {value!r}. Set {SPLITS[part]}_values.")
                parts[found] = part
        return self._with_validation(self._per_unit(parts, unit, f"the split by {name!r}"))[self.unit]

    def by_time(self, name: str) -> Split:
        times = self.times(name)
        parts, is_timed = np.full(len(times), NO_SPLIT, np.int8), np.isfinite(times)
        if is_timed.any():
            parts[is_timed] = _cut(times[is_timed], self.shares)
        return parts[self.unit]

    def times(self, name: str) -> NDArray[Any]:
        """A unit with several times counts at its latest, so that training holds nothing from later."""
        if self.side == "hyperedge" and time_column(self.store, name):
            return times_of(self.store, name)[self.units]
        column, unit = self._column(name)
        latest = np.zeros(len(self.units), np.int64)
        np.maximum.at(latest, unit, np.unique(as_times(column, name), return_inverse=True)[1])
        return latest

    def group_keys(self, name: str) -> NDArray[np.uint64]:
        column, unit = self._column(name)
        return self._per_unit(column_hashes(column), unit, repr(name))

    def _with_validation(self, parts: Split) -> Split:
        training = parts == TRAIN
        if training.any() and not (parts == VALID).any():
            parts[training] = _cut(self.keys[training], (*self.shares[:2], 0))
        return parts

    def _column(self, name: str) -> tuple[Column, Indices]:
        """A column's values for the labelled units, from their own table or their incidences', and their units."""
        known: list[str] = []
        own, incidences = self.store.table(self.side), self.store.table("incidence")
        for table, owner in ((own, None), (incidences, self.store.index(self.side))):
            columns = table.all_columns
            known += [name for name in (*columns, *table.id_names) if not name.startswith(" ")]  # those are private
            if name in table.id_names:
                columns[name] = Categorical.of(table.ids[name])
            if name in columns:
                is_main = Relations(self.store).is_main("incidence")
                rows = self.units if owner is None else np.flatnonzero(np.isin(owner, self.units) & is_main)
                column = columns[name][rows]
                unit = np.searchsorted(self.units, rows if owner is None else owner[rows])
                lacking = np.union1d(unit[is_blank(column)], np.setdiff1d(np.arange(len(self.units)), unit))
                if len(lacking):
                    raise HedgerowError(f"Cannot split by {name!r}: it is blank for {self._named(lacking[0])}.")
                return column, unit
        raise HedgerowError(f"There is no column {name!r} to split by. {suggest(name, known)}".strip())

    def _per_unit(self, values: NDArray[Any], unit: Indices, what: str) -> NDArray[Any]:
        result = np.empty(len(self.units), values.dtype)
        result[unit] = values
        if (differs := result[unit] != values).any():
            raise HedgerowError(
                f"The rows of {self._named(unit[differs.argmax()])} differ in {what}. A {self.side} must lie "
                "in one part, or its training labels would give the others away."
            )
        return result

    def _named(self, unit: int) -> str:
        key = ", ".join(texts[self.units[unit]] for texts in self.store.ids(self.side).values())
        return f"{self.side} {key!r}"
