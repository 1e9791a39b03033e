"""The pipeline of hyperedge prediction, in which the structure is what is held out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import numpy as np
import scipy
import torch
from numpy.typing import NDArray

from .._data.hashing import id_hashes
from .._data.splits import Split
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import NO_SPLIT, TEST, TRAIN, VALID, Categorical
from .._data.transform import FitContext
from .._errors import HedgerowError
from .._nn.model import Model, Schema
from .._nn.network import Network
from .._nn.readouts import Readout
from .._nn.segments import Segments
from .._plugins import find
from .._tasks.intervals import Answers
from .._training.examples import Examples, Question
from .._training.hardware import expect_changing_shapes
from .._training.memory import miniature
from .._training.pipeline import Lookups, Pipeline
from .._training.resolve import Settings
from .._training.team import ALONE, Team
from .member_sets import hyperedge_keys, keys_of, owners_of, part_of, sets_of, sizes_of
from .negatives import NegativeSampler
from .network import CandidateNetwork, Candidates
from .overlap import OVERLAP_WIDTH, overlap_features
from .task import HyperedgePrediction

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Mask = NDArray[np.bool_]
# On a small hypergraph, the few sets that a step hides may have no negatives.
_DRAWS = 20


class World:
    """Some of a store's hyperedges and their nodes, with no trace of the others or of the order of the rows.

    Attributes:
        rows: The store's row for each hyperedge here.
        sets: The members of each hyperedge.
        keys: Equal for hyperedges with the same members, which are adjacent.
    """

    def __init__(self, store: IncidenceStore, chosen: Mask) -> None:
        sets, node_keys = sets_of(store), id_hashes(store, "node", 0)
        keys = keys_of(sets, node_keys)
        order = np.lexsort((id_hashes(store, "hyperedge", 0), keys))
        self.rows = order[chosen[order]]
        nodes = np.unique(sets[self.rows].indices)
        nodes = nodes[np.argsort(node_keys[nodes])]
        self.store = part_of(store, self.rows, nodes)
        self.sets, self.keys = sets_of(self.store), keys[self.rows]
        self.sampler = NegativeSampler(self.sets, node_keys[nodes])

    def scorable(self, among: Mask) -> NDArray[np.intp]:
        """One row for each distinct set of two or more nodes."""
        rows = np.flatnonzero(among & (sizes_of(self.sets) > 1))
        return rows[np.unique(self.keys[rows], return_index=True)[1]]


class CandidatePipeline(Pipeline):
    """The model gives a row for each node of a structure, and the network scores candidate sets from those."""

    task: HyperedgePrediction

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if self.step_transforms:
            raise HedgerowError("Hyperedge prediction reads no labels. Leave known-labels out of the transforms.")

    def labels(self, store: IncidenceStore) -> Categorical:
        return Categorical(np.full(store.count("hyperedge"), -1), [])

    def split(self, store: IncidenceStore) -> Split:
        """A member set belongs to the first part that has it. Its copies in later parts are unused."""
        everything = Categorical(np.zeros(store.count("hyperedge")), ["real"])
        parts = super().split(store.in_memory().replace("hyperedge", labels=everything))
        keys = hyperedge_keys(store)
        for part in (TRAIN, VALID):
            parts[(parts > part) & np.isin(keys, keys[parts == part])] = NO_SPLIT
        return parts

    def fit(self, store: IncidenceStore, split: Split) -> Lookups:
        """It returns no lookups, since every step makes its own features."""
        structure = World(store, split == TRAIN).store
        self.task.fit(self.labels(structure))
        context = FitContext("hyperedge", np.full(structure.count("hyperedge"), TRAIN, np.int8), self.seed)
        for transform in self.transforms.values():
            transform.fit(structure, context)
        self._build_for(structure, miniature(structure, self.lookups(structure)), "node")
        if self.network.model.tied:
            raise HedgerowError(
                f"With these settings the model {self.settings.training.model!r} is tied to one hypergraph, "
                "but hyperedge prediction changes the structure in every step. Use hmp."
            )
        return {}

    def _network(self, model: Model, schema: Schema, readout: Readout) -> Network:
        return CandidateNetwork(model, schema, readout, OVERLAP_WIDTH * self.task.overlap)

    def examples(
        self,
        store: IncidenceStore,
        split: Split,
        device: torch.device,
        lookups: Lookups | None = None,
        team: Team = ALONE,
    ) -> Examples:
        return CandidateExamples(self, store, split, device)

    def obstacle_to_sampling(self) -> str:
        return "hyperedge prediction changes the whole structure in every step"

    def contest(
        self, world: World, visible: Mask, scored: Mask, random: np.random.Generator
    ) -> tuple[Hypergraph, csr_array]:
        """The structure to show, and the real sets followed by as many negatives."""
        structure = part_of(world.store, np.flatnonzero(visible))
        real, in_view = world.sets[world.scorable(scored)], structure.grouping("node").sizes > 0
        paired, negatives = world.sampler.draw(real, self.task.negatives, in_view, random)
        return structure, scipy.sparse.vstack([real[paired], negatives], format="csr")

    def held_out(self, store: IncidenceStore, split: Split, part: int) -> tuple[Hypergraph, csr_array]:
        """The fixed contest of validation or test. That of validation knows nothing of the test hyperedges."""
        world = World(store, (split != NO_SPLIT) & (split <= part))
        parts = split[world.rows]
        return self.contest(world, parts == TRAIN, parts == part, np.random.default_rng([self.seed, part]))

    def question(self, structure: IncidenceStore, sets: csr_array, device: torch.device) -> Question:
        """Its targets are those of a contest: the first half is real."""
        lookups = self.lookups(structure)
        batch = self.inputs(structure, device, lookups).batch
        overlaps = np.zeros((sets.nnz, 0), np.float32)
        if self.task.overlap:
            of_nodes = lookups["node"](np.arange(structure.count("node"))) if "node" in lookups else None
            overlaps = overlap_features(sets, sets_of(structure), of_nodes)
        by_candidate, by_node = (
            Segments(torch.tensor(index, device=device), count, backend=self.settings.training.backend)
            for index, count in zip((owners_of(sets), sets.indices), sets.shape, strict=True)
        )
        candidates = Candidates(by_candidate, by_node, torch.tensor(overlaps, device=device))
        is_real = torch.arange(sets.shape[0], device=device)[:, None] < sets.shape[0] // 2
        return Question(lambda network: cast(CandidateNetwork, network).score(batch, candidates), is_real.float())

    @torch.no_grad()
    def answer(self, question: Question) -> Answers:
        """In evaluation mode. A real set and its negative are one group."""
        outputs, count = question.ask(self.network.to(question.targets.device).eval())[0], len(question.targets)
        return Answers(outputs, question.targets, np.arange(count) % max(count // 2, 1))


class CandidateExamples(Examples):
    """Each step hides some training hyperedges with all their copies, and makes its features from the rest."""

    def __init__(self, pipeline: CandidatePipeline, store: IncidenceStore, split: Split, device: torch.device) -> None:
        expect_changing_shapes()
        self.pipeline, self.store, self.split, self.device = pipeline, store, split, device
        self.world = World(store, split == TRAIN)
        self.keys = self.world.keys[self.world.scorable(np.ones(len(self.world.keys), bool))]
        if len(self.keys) < 2:
            raise HedgerowError(
                "Hyperedge prediction needs at least two different training hyperedges of two or more nodes."
            )
        self.batch = pipeline.inputs(self.world.store, device).batch
        self.validation = self._held_out(VALID)

    def draw(self, step: int, share: int) -> Question:
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        count = np.clip(round(self.pipeline.settings.training.hidden_share * len(self.keys)), 1, len(self.keys) - 1)
        for _ in range(_DRAWS):
            hidden = np.isin(self.world.keys, random.choice(self.keys, count, replace=False))
            structure, sets = self.pipeline.contest(self.world, ~hidden, hidden, random)
            if sets.shape[0]:
                return self.pipeline.question(structure, sets, self.device)
        raise no_negatives(self.pipeline)

    def answers(self) -> Mapping[int, Answers]:
        questions = {VALID: self.validation, TEST: self._held_out(TEST)}
        return {part: self.pipeline.answer(question) for part, question in questions.items() if question}

    def _held_out(self, part: int) -> Question | None:
        structure, sets = self.pipeline.held_out(self.store, self.split, part)
        return self.pipeline.question(structure, sets, self.device) if sets.shape[0] else None


def no_negatives(pipeline: CandidatePipeline) -> HedgerowError:
    return HedgerowError(
        f"The sampler {','.join(pipeline.task.negatives)} finds no set that is not a hyperedge already. "
        "Train with other task.negatives, or on more data."
    )


def pipeline_for(settings: Settings) -> Pipeline:
    task = find("tasks", settings.training.task)(**settings.options["task"])
    return CandidatePipeline(settings) if isinstance(task, HyperedgePrediction) else Pipeline(settings)
