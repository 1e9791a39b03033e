"""Scoring a user's candidate sets, none of which is ever in the structure that it is scored against."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import torch
from torch import Tensor

from .._data.hashing import id_hashes, scramble
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import TEST, Level, Table
from .._errors import HedgerowError
from .._runs.inference import FOLDS
from .._runs.new_data import NewData
from .._tasks.intervals import Answers
from .member_sets import hyperedge_keys, keys_of, part_of
from .pipeline import CandidatePipeline, World, no_negatives

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def with_candidates(
    history: IncidenceStore, data: Any, like: IncidenceStore, options: Mapping[str, Any]
) -> tuple[IncidenceStore, Hypergraph]:
    """The data as given, and the history followed by its hyperedges, which are new even under a known id.

    A candidate is its members alone, so its table needs none of the other columns.
    """
    new = NewData.read(
        data, like.in_memory().replace("hyperedge", columns={}).replace("incidence", columns={}), options
    )
    source = new.source

    def unnamed(level: Level) -> Table:
        # `join` wants features for every row. No model sees a candidate's, so any row will do.
        features, count = history.table(level).features, source.count(level)
        return Table(count, features=None if features is None else features[np.zeros(count, int)])

    candidates = Hypergraph(
        source.index("hyperedge"),
        source.index("node"),
        nodes=attrs.evolve(source.table("node"), ids=source.ids("node")),
        hyperedges=unnamed("hyperedge"),
        incidences=unnamed("incidence"),
    )
    unread = [*history.table("hyperedge").columns, *history.table("incidence").columns]
    return source, NewData(candidates, [*new.ignored, *unread], "new").joined_to(history)[0]


def outputs_for_sets(
    pipeline: CandidatePipeline, structure: IncidenceStore, known_nodes: int, sets: csr_array, device: torch.device
) -> Tensor:
    """Sets share a pass only where they cannot affect each other. Nodes past `known_nodes` came with the sets.

    A set that the structure holds is scored without its fold, which depends on its members alone.
    """
    node_keys, known = id_hashes(structure, "node", 0), hyperedge_keys(structure)
    keys = keys_of(sets, node_keys)
    own_fold, known_fold = (scramble(x, pipeline.seed) % np.uint64(FOLDS) for x in (keys, known))
    own_fold[~np.isin(keys, known)] = FOLDS
    # To a model that looks beyond a neighbourhood, even a node without hyperedges matters.
    strangers = keys_of(sets[:, known_nodes:], node_keys[known_nodes:]) * (pipeline.network.model.hops is None)
    outputs = torch.zeros(len(keys), 1)
    for fold, company in sorted(set(zip(own_fold, strangers, strict=True))):
        rows = np.flatnonzero((own_fold == fold) & (strangers == company))
        nodes = np.union1d(np.arange(known_nodes), sets[rows].indices)
        visible = part_of(structure, np.flatnonzero(known_fold != fold), nodes)
        outputs[rows] = pipeline.answer(pipeline.question(visible, sets[rows][:, nodes], device))[0].cpu()
    return outputs


def evaluate_sets(pipeline: CandidatePipeline, joined: IncidenceStore, first: int, device: torch.device) -> Answers:
    """The hyperedges from the `first` on against fresh negatives, with their copies in the history hidden too."""
    world = World(joined, np.ones(joined.count("hyperedge"), bool))
    scored = np.isin(world.keys, world.keys[world.rows >= first])
    if not len(world.scorable(scored)):
        raise HedgerowError("The data has no hyperedge of two or more nodes to evaluate on.")
    structure, sets = pipeline.contest(world, ~scored, scored, np.random.default_rng([pipeline.seed, TEST]))
    if not sets.shape[0]:
        raise no_negatives(pipeline)
    return pipeline.answer(pipeline.question(structure, sets, device))
