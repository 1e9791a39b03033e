"""What is known about the nodes, the hyperedges or the incidences of a hypergraph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.errors import HedgerowError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Level = Literal["node", "hyperedge", "incidence"]
LEVELS: tuple[Level, ...] = ("node", "hyperedge", "incidence")

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST, NO_SPLIT = 0, 1, 2, -1

TextKind = Literal["categories", "text", "tags"]
ColumnKind = Literal["numbers", "dates", "vectors"] | TextKind

Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = "NDArray[np.float32] | csr_array"


def read_only(values: ArrayLike, dtype: Any = None) -> NDArray[Any]:
    """A view that cannot be written through. The caller's own array stays writable."""
    view = np.asarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def mask_of(count: int, items: Indices | slice) -> Mask:
    mask = np.zeros(count, bool)
    mask[items] = True
    return mask


def _as_codes(codes: ArrayLike) -> NDArray[np.int32]:
    return read_only(codes, np.int32)


def _as_texts(texts: ArrayLike) -> NDArray[np.object_]:
    return read_only(texts, object)


def _as_lazy_texts(texts: ArrayLike | Callable[[], ArrayLike]) -> Any:
    return texts if callable(texts) else _as_texts(texts)


@attrs.frozen(eq=False)
class Categorical:
    """A column of text: `categories[codes[i]]`, or a blank where the code is -1.

    A function in the categories' place is called on each use, so it should keep its result.
    Its `kind` says what a cell is: one of some "categories", free "text", or "tags" as a JSON list of strings.
    """

    codes: NDArray[np.int32] = attrs.field(converter=_as_codes)
    _categories: Any = attrs.field(converter=_as_lazy_texts, alias="categories")
    kind: TextKind = "categories"

    @property
    def categories(self) -> NDArray[np.object_]:
        """The texts that the codes stand for."""
        categories: NDArray[np.object_] = self._categories
        return _as_texts(categories()) if callable(categories) else categories

    @property
    def category_source(self) -> Any:
        """The categories as they were given: texts, or the function that reads them."""
        return self._categories

    @classmethod
    def of(cls, values: ArrayLike, kind: TextKind = "categories") -> Categorical:
        """Encode any values as text. None and NaN are blanks."""
        import pandas as pd

        codes, distinct = pd.factorize(np.asarray(values, dtype=object))
        # Sorted, so that a code says nothing about the order of the rows.
        categories, position = np.unique(np.array([str(v) for v in distinct], object), return_inverse=True)
        return cls(np.append(position, -1)[codes], categories, kind)

    @classmethod
    def blanks(cls, count: int, kind: TextKind = "categories") -> Categorical:
        """A column with no value in any row."""
        return cls(np.broadcast_to(np.int32(-1), count), [], kind)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Indices) -> Categorical:
        return Categorical(self.codes[rows], self._categories, self.kind)

    def texts(self) -> NDArray[np.object_]:
        """One string per row, with None for blanks."""
        return np.append(self.categories, np.array([None]))[self.codes]

    def texts_of(self, codes: Indices) -> NDArray[np.object_]:
        """Some of the categories. If their function can be indexed, the others are not read."""
        if callable(self._categories) and hasattr(self._categories, "__getitem__"):
            return _as_texts(self._categories[codes]())
        return self.categories[codes]

    def compact(self) -> Categorical:
        """The same column without the categories that no row has."""
        used = np.unique(self.codes[self.codes >= 0])
        return Categorical(np.where(self.codes >= 0, used.searchsorted(self.codes), -1), self.texts_of(used), self.kind)

    def codes_in(self, categories: ArrayLike) -> NDArray[np.int32]:
        """Each row's position among other categories, or -1 where it is blank or not among them."""
        position = {text: code for code, text in enumerate(np.asarray(categories, dtype=object))}
        return np.array([*(position.get(text, -1) for text in self.categories), -1], np.int32)[self.codes]


# Numbers are float64 with NaN for blanks, and times are datetime64 with NaT.
# Vectors are float32 with two dimensions, and a blank one is NaN throughout.
Column: TypeAlias = NDArray[Any] | Categorical


def is_blank(column: Column) -> NDArray[np.bool_]:
    """Which rows of a column have no value."""
    if isinstance(column, Categorical):
        return column.codes < 0
    return np.asarray(np.isnan(column[:, 0] if column.ndim == 2 else column))


def blanks_like(column: Column, count: int) -> Column:
    """A column of the same kind with no value in any of `count` rows."""
    if isinstance(column, Categorical):
        return Categorical.blanks(count, column.kind)
    return np.full((count, *column.shape[1:]), None, column.dtype)


def kind_of(column: Column) -> ColumnKind:
    """What a column holds."""
    if isinstance(column, Categorical):
        return column.kind
    if column.ndim == 2:
        return "vectors"
    return "dates" if column.dtype.kind == "M" else "numbers"


def _as_matrix(features: Any) -> Matrix | None:
    if features is None:
        return None
    if hasattr(features, "tocsr"):
        from scipy.sparse import csr_array

        return csr_array(features, dtype=np.float32)
    return read_only(features, np.float32)


def _as_labels(labels: Categorical | ArrayLike | None) -> Categorical | None:
    return labels if labels is None or isinstance(labels, Categorical) else Categorical.of(labels)


def _as_ids(ids: Mapping[str, ArrayLike | Callable[[], ArrayLike]]) -> dict[str, Any]:
    return {name: _as_lazy_texts(texts) for name, texts in ids.items()}


def _as_split(split: ArrayLike | None) -> NDArray[np.int8] | None:
    return None if split is None else read_only(split, np.int8)


@attrs.frozen(eq=False)
class Table:
    """The items of one level, a row each.

    Attributes:
        count: The number of items.
        ids: The user's key columns by name, as text. Incidences have none of their own.
            A function in a column's place is called on first use, since a million strings take 60 MB.
            If it can also be indexed by rows, `take` does that instead of calling it.
        columns: Raw typed columns, which encoders turn into features.
        attributes: Raw typed columns that are kept but never become features.
        features: A ready numeric matrix, dense or sparse.
        labels: What is to be predicted. Blanks are unlabelled.
        label_name: The name of the column that held the labels.
        split: A given split: 0 train, 1 valid, 2 test, -1 none.
    """

    count: int = attrs.field(converter=int)
    _ids: dict[str, Any] = attrs.field(factory=dict, converter=_as_ids, kw_only=True, alias="ids")
    columns: Mapping[str, Column] = attrs.field(factory=dict, kw_only=True)
    attributes: Mapping[str, Column] = attrs.field(factory=dict, kw_only=True)
    features: Matrix | None = attrs.field(default=None, converter=_as_matrix, kw_only=True)
    labels: Categorical | None = attrs.field(default=None, converter=_as_labels, kw_only=True)
    label_name: str = attrs.field(default="label", kw_only=True)
    split: NDArray[np.int8] | None = attrs.field(default=None, converter=_as_split, kw_only=True)

    def __attrs_post_init__(self) -> None:
        ids = {name: texts for name, texts in self._ids.items() if not callable(texts)}
        parts = {"labels": self.labels, "split": self.split, **ids, **self.columns, **self.attributes}
        lengths = {name: len(part) for name, part in parts.items() if part is not None}
        if self.features is not None:
            if self.features.ndim != 2:
                raise HedgerowError(f"Features must have two dimensions, not shape {self.features.shape}.")
            values = self.features if isinstance(self.features, np.ndarray) else self.features.data
            if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
                raise HedgerowError("The features hold NaN or infinite values. Replace them with numbers.")
            lengths["features"] = self.features.shape[0]
        for name, length in lengths.items():
            if length != self.count:
                raise HedgerowError(f"{name!r} has {length} rows, but there are {self.count} items.")

    @property
    def ids(self) -> Mapping[str, NDArray[np.object_]]:
        """The texts of each key column."""
        self._ids.update({name: _as_texts(read()) for name, read in self._ids.items() if callable(read)})
        return self._ids

    @property
    def all_columns(self) -> dict[str, Column]:
        """The columns and the attributes together."""
        return {**self.attributes, **self.columns}

    @property
    def id_names(self) -> tuple[str, ...]:
        """The names of the key columns, which are not read for it."""
        return tuple(self._ids)

    @property
    def id_sources(self) -> Mapping[str, Any]:
        """The ids as they stand: texts, or the functions that have yet to read them."""
        return self._ids

    def take(self, rows: Indices) -> Table:
        """The table of the given rows, in that order."""
        ids = self._ids if all(hasattr(texts, "__getitem__") for texts in self._ids.values()) else self.ids
        return Table(
            len(rows),
            ids={name: texts[rows] for name, texts in ids.items()},
            columns={name: column[rows] for name, column in self.columns.items()},
            attributes={name: column[rows] for name, column in self.attributes.items()},
            features=None if self.features is None else self.features[rows],
            labels=None if self.labels is None else self.labels[rows],
            label_name=self.label_name,
            split=None if self.split is None else self.split[rows],
        )


def as_numbers(column: NDArray[Any]) -> NDArray[np.float64]:
    """A column of numbers or dates as floats, with dates in seconds since 1970 and blanks as NaN."""
    if column.dtype.kind == "M":
        return np.asarray((column - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return column.astype(np.float64)
