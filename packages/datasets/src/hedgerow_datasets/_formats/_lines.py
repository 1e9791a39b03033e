"""Text files of whole numbers, which the research layouts are made of."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow import Categorical, HedgerowError, Indices


def read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig").rstrip()
    except UnicodeError as error:
        raise HedgerowError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    if not text:
        raise HedgerowError(f"{path} is empty. Fetch or export it again.")
    return text.split("\n")


class NumberLines(NamedTuple):
    """The whole numbers of some lines, end to end. `line[i]` is where `values[i]` stands, from 0."""

    path: Path
    values: NDArray[np.int64]
    line: Indices
    sizes: Indices
    numbering: Sequence[int]

    @classmethod
    def read(cls, path: Path) -> NumberLines:
        return cls.parse(path, read_lines(path))

    @classmethod
    def parse(cls, path: Path, lines: Sequence[str], numbering: Sequence[int] | None = None) -> NumberLines:
        """`numbering` gives the lines' numbers in the file, where they are only a part of it."""
        numbering = numbering or range(1, len(lines) + 1)
        rows = [line.replace(",", " ").split() for line in lines]
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        line = np.repeat(np.arange(len(rows)), sizes)
        words = list(chain.from_iterable(rows))
        values = np.empty(len(words), np.int64)
        for position, word in enumerate(words):
            try:
                values[position] = int(word)
            except (ValueError, OverflowError):
                raise HedgerowError(
                    f"{path}, line {numbering[line[position]]}: {word[:40]!r} is not a whole number. "
                    "Correct the line, or check --format."
                ) from None
        return cls(path, values, line, sizes, numbering)

    def lines_between(self, start: int, stop: int) -> NumberLines:
        inside = slice(*np.searchsorted(self.line, [start, stop]))
        lines = slice(start, stop)
        return NumberLines(
            self.path, self.values[inside], self.line[inside] - start, self.sizes[lines], self.numbering[lines]
        )

    def fault(self, line: int | np.integer, problem: str) -> HedgerowError:
        return HedgerowError(f"{self.path}, line {self.numbering[int(line)]}: {problem}. Correct the file.")

    def each(self, size: int) -> NumberLines:
        """These lines, provided that each has `size` numbers."""
        if (wrong := np.flatnonzero(self.sizes != size)).size:
            raise self.fault(wrong[0], f"there are {self.sizes[wrong[0]]} numbers instead of {size}")
        return self

    def rows_among(self, count: int, what: str, first: int = 1) -> Indices:
        """The values as rows from 0, provided that they name one of `count` things numbered from `first`."""
        rows = self.values - first
        if (wrong := np.flatnonzero((rows < 0) | (rows >= count))).size:
            problem = f"{what} {self.values[wrong[0]]} is not between {first} and {first + count - 1}"
            raise self.fault(self.line[wrong[0]], problem)
        return rows


def check_length(path: Path, length: int, other: Path, expected: int) -> None:
    """Refuse a file that has not as many entries as the `other` calls for."""
    if length != expected:
        raise HedgerowError(
            f"{path} has {length} entries, but {other.name} calls for {expected}. "
            "One of them may be cut short: fetch or export them again."
        )


def read_names(path: Path) -> Categorical:
    return Categorical.of([line.strip() for line in read_lines(path)])


def read_labels(path: Path, names_path: Path) -> Categorical:
    """One label a line, numbered from 1, under its name if the file of names is there."""
    numbers = NumberLines.read(path).each(1)
    if not names_path.exists():
        return Categorical.of(numbers.values)
    names = [name.strip() for name in read_lines(names_path)]
    if all(name.startswith(f"{number} ") for number, name in enumerate(names, 1)):
        names = [name.split(" ", 1)[1] for name in names]
    return Categorical.of(names)[numbers.rows_among(len(names), "label")]
