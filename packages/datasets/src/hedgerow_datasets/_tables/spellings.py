"""Choosing between two ways to read a column, such as day first and month first, and never in silence."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cells import Texts
from .reading import MOST, Request, UnreadableError

# A few cells in the other spelling are mistakes. More show that the column mixes the two.
_CLEAR_LEAD = 10


class Choice(NamedTuple):
    """Each distinct value as it is read, NaN or NaT if it cannot be."""

    spelling: str
    values: NDArray[Any]
    notes: tuple[str, ...] = ()


def choose(
    request: Request,
    texts: Texts,
    readings: Mapping[str, NDArray[Any]],
    flag: str,
    known: str | None,
    is_given: bool,
    usual: str | None = None,
) -> Choice:
    """The one of two readings that the cells show.

    Failing that, it is the `known` one, which is given or comes from a run, or else the `usual` one.
    """
    counts = texts.counts()
    is_read = {spelling: ~np.isnan(values) for spelling, values in readings.items()}
    by_both = np.logical_and(*is_read.values())
    evidence = {spelling: counts[read & ~by_both].sum() for spelling, read in is_read.items()}
    best, other = sorted(readings, key=lambda spelling: (-evidence[spelling], spelling != known, spelling != usual))
    differs = by_both & (readings[best] != readings[other])
    if not differs.any():
        return Choice(best, np.where(is_read[best], readings[best], readings[other]))
    if known and is_given and counts[is_read[known]].sum() >= MOST * counts.sum():
        return Choice(known, readings[known])
    if evidence[best] >= max(1, _CLEAR_LEAD * evidence[other]) or (best == usual and not evidence[other]):
        return Choice(best, readings[best])
    doubt = f"{request.cell(texts.first(differs)[0])} can be read in two ways."
    semicolons = {request.semicolons, request.table.semicolons}
    if best != known or semicolons == {True, False}:
        raise UnreadableError(f"{doubt} Pass {flag} {best!r} or {flag} {other!r}.")
    return Choice(best, readings[best], (f"{doubt} It is read with {flag} {best!r}, as in training.",))
