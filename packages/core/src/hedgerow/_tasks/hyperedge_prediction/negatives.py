"""Sets of nodes that are not hyperedges, after Patil et al. (2020), each drawn to stand beside a real one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from ..._data.table import Indices
from .member_sets import Keys, keys_of, owners_of, sets_from, shared_counts, sizes_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Method = Literal["uniform", "sized", "motif", "clique"]
_TRIES = 30
_ROUNDS_WITHOUT_GROWTH = 20


class NegativeSampler:
    """Draws in bulk, and never one of the `known` sets. A method's row is empty where its try failed."""

    def __init__(self, known: csr_array, node_keys: Keys) -> None:
        self.known, self.node_keys = known, node_keys
        self.known_keys = keys_of(known, node_keys)

    @functools.cached_property
    def neighbours(self) -> csr_array:
        return shared_counts(self.known).sign()

    def draw(
        self, real: csr_array, methods: Sequence[Method], in_view: NDArray[np.bool_], random: np.random.Generator
    ) -> tuple[Indices, csr_array]:
        """The rows of `real` for which a negative was found, and those negatives. Each row takes one method.

        `in_view` marks the nodes that have a hyperedge in the structure that the model will see.
        """
        samplers: dict[Method, Callable[[csr_array, np.random.Generator], csr_array]] = {
            "uniform": self._uniform,
            "sized": functools.partial(self._sized, in_view),
            "motif": self._motif,
            "clique": self._clique,
        }
        choice = random.integers(len(methods), size=real.shape[0])
        rows, negatives = [np.zeros(0, np.int64)], [real[:0]]
        for number, method in enumerate(methods):
            pending = np.flatnonzero(choice == number)
            for _ in range(_TRIES):
                if not len(pending):
                    break
                drawn = samplers[method](real[pending], random)
                good = (sizes_of(drawn) > 0) & ~np.isin(keys_of(drawn, self.node_keys), self.known_keys)
                rows.append(pending[good])
                negatives.append(drawn[np.flatnonzero(good)])
                pending = pending[~good]
        return np.concatenate(rows), scipy.sparse.vstack(negatives, format="csr")

    def _uniform(self, real: csr_array, random: np.random.Generator) -> csr_array:
        """Any nodes, and any size from 2 to the largest known."""
        sizes = random.integers(2, sizes_of(self.known).max(), real.shape[0], endpoint=True)
        return _fill(sizes, np.arange(real.shape[1]), real.shape[1], random)

    def _sized(self, in_view: NDArray[np.bool_], real: csr_array, random: np.random.Generator) -> csr_array:
        """Any nodes, as many in view and as many out of view as the real set has.

        A node out of view is listed only because a hidden hyperedge holds it, which would give the real sets away.
        """
        seen, unseen = (
            _fill((real @ pool).astype(np.int64), np.flatnonzero(pool), real.shape[1], random)
            for pool in (in_view, ~in_view)
        )
        return seen + unseen

    def _motif(self, real: csr_array, random: np.random.Generator) -> csr_array:
        """Grown to the real set's size along uniformly drawn edges of the clique expansion."""
        sizes, degrees = sizes_of(real), sizes_of(self.neighbours)
        growing = np.arange(len(sizes))
        sets = sets_from(growing, random.choice(len(degrees), len(sizes), p=degrees / degrees.sum()), real.shape)
        idle = 0
        while len(growing) and idle < _ROUNDS_WITHOUT_GROWTH:
            reached = self._a_neighbour(_a_member(sets[growing], degrees, random), random)
            before, sets = sets.nnz, sets.maximum(sets_from(growing, reached, real.shape))
            idle = idle + 1 if sets.nnz == before else 0
            growing = np.flatnonzero(sizes_of(sets) < sizes)
        return _where(sizes_of(sets) == sizes, sets)

    def _clique(self, real: csr_array, random: np.random.Generator) -> csr_array:
        """The real set with one member exchanged for a node that neighbours all the others."""
        rows, degrees = np.arange(real.shape[0]), sizes_of(self.neighbours)
        rest = real - sets_from(rows, _a_member(real, np.ones(len(degrees)), random), real.shape)
        # Any member's neighbours hold all that qualify. A short list holds the fewest that do not.
        joining = self._a_neighbour(_a_member(rest, 1 / np.maximum(degrees, 1), random), random)
        links = np.bincount(owners_of(rest), self.neighbours[rest.indices, joining[owners_of(rest)]])
        return _where(links == sizes_of(rest), rest + sets_from(rows, joining, real.shape))

    def _a_neighbour(self, nodes: Indices, random: np.random.Generator) -> Indices:
        offsets = self.neighbours.indptr
        return np.asarray(self.neighbours.indices[random.integers(offsets[nodes], offsets[nodes + 1])])


def _fill(sizes: Indices, pool: Indices, nodes: int, random: np.random.Generator) -> csr_array:
    """Sets of the given sizes, uniformly from the pool."""
    sets = scipy.sparse.csr_array((len(sizes), nodes), dtype=np.float32)
    while len(rows := np.repeat(np.arange(len(sizes)), sizes - sizes_of(sets))):
        sets = sets.maximum(sets_from(rows, random.choice(pool, len(rows)), sets.shape))
    return sets


def _a_member(sets: csr_array, weights: NDArray[np.number], random: np.random.Generator) -> Indices:
    """One node of each set, in proportion to the nodes' weights."""
    arrival = random.exponential(size=sets.nnz) / weights[sets.indices]
    return np.asarray(sets.indices[np.lexsort((arrival, owners_of(sets)))[sets.indptr[:-1]]])


def _where(kept: NDArray[np.bool_], sets: csr_array) -> csr_array:
    entries = kept[owners_of(sets)]
    return sets_from(owners_of(sets)[entries], sets.indices[entries], sets.shape)
