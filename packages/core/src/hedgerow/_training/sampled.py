"""Training examples as sampled neighbourhoods.

A *round* hides some training labels, as a full-batch step does, and counts the others over the whole hypergraph.
Its steps then go once through the hidden units. So no seed's label is among its inputs, even through a count.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from .._data.splits import Split, count_per_unit, independent_groups
from .._data.store import IncidenceStore
from .._data.table import TEST, TRAIN, VALID, Indices, Level
from .._nn.batch import Batch
from .._nn.network import Network
from .._sampling.neighbourhoods import BatchLoader, Neighbourhoods, Request
from .._sampling.shelves import in_order
from .._tasks.intervals import Answers
from .examples import Examples, Question, question_about
from .forward import Forward, Mask
from .hardware import core_count, expect_changing_shapes, give_back_memory
from .known_labels import TensorLookup
from .masker import Masker
from .seeding import CPU, seeded
from .team import Team

if TYPE_CHECKING:
    from .pipeline import Lookups, Pipeline

_MOST_STEPS_PER_EPOCH = 25
_VALIDATION_BATCHES, _LEAST_VALIDATION_UNITS = 8, 1024
_FIRST_ROUND_STREAM = 2**48  # beyond that of any step


class SampledExamples(Examples):
    """What a step holds depends on its number alone, not on the workers or the processes that draw it."""

    def __init__(
        self,
        pipeline: Pipeline,
        store: IncidenceStore,
        split: Split,
        device: torch.device,
        lookups: Lookups,
        team: Team,
    ) -> None:
        expect_changing_shapes()
        self.pipeline, self.store, self.split, self.device = pipeline, store, split, device
        self.lookups, self.team, self.targets = lookups, team, pipeline.targets(store)
        chosen, self.level = pipeline.settings.training, pipeline.task.level
        self.sampler = Neighbourhoods(store, self.level, chosen.fanout, pipeline.network.model.virtual, lookups)
        share = chosen.hidden_share if pipeline.step_transforms else 1
        self.masker = Masker(store, self.level, split, share, CPU, chosen.split_within)
        self.batch_size, self.shares = chosen.batch_size or 1, max(chosen.devices, 1)
        self.steps_per_round = -(-self.masker.hidden_units // (self.batch_size * self.shares))
        self.steps_per_epoch = chosen.steps_per_epoch or min(self.steps_per_round, _MOST_STEPS_PER_EPOCH)
        self.batch = next(iter(self._loader([Request(self.masker.units[:1], [0])], workers=0)))
        self._batches: Iterator[Batch] | None = None
        self._round: tuple[int, Mask, Mapping[Level, TensorLookup]] | None = None

    def draw(self, step: int, share: int) -> Question:
        if self._batches is None:
            self._batches = iter(self._loader(self._requests(step), self._workers()))
        number = (step - 1) // self.steps_per_round
        if self._round is None or self._round[0] != number:
            self._round = None  # its tables go before the next are made
            self._round = number, *self._hide(number)
        return self._question(next(self._batches), *self._round[1:])

    def close(self) -> None:
        self._batches = self._round = None
        for name in ("validation", "masker"):
            vars(self).pop(name, None)

    @cached_property
    def validation(self) -> Question | None:  # type: ignore[override]
        """A fixed sample of the validation units and of their neighbourhoods, divided among the processes."""
        is_valid = self.split == VALID
        units = np.flatnonzero(count_per_unit(self.store, self.level, is_valid))
        if not len(units):
            return None
        most = max(_VALIDATION_BATCHES * self.batch_size, _LEAST_VALIDATION_UNITS)
        units = np.random.default_rng(self.pipeline.seed).permutation(units)[:most]
        groups = np.array_split(units, -(-len(units) // self.batch_size))
        requests = [Request(seeds, [self.pipeline.seed, 0, number]) for number, seeds in enumerate(groups)]
        of_labels = self.pipeline.label_lookups(self.store, self.split == TRAIN)
        batches = self._loader(self.team.part_of(requests), workers=0)
        questions = [self._question(batch, is_valid, of_labels) for batch in batches]

        def ask(network: Network) -> tuple[Tensor, None]:
            return self.team.join([question.ask(network)[0] for question in questions]).to(self.device), None

        return Question(ask, self.team.join([question.targets for question in questions]).to(self.device))

    def answers(self) -> Mapping[int, Answers]:
        forward, method = (
            Forward(self.pipeline, self.store, self.device, self.lookups),
            self.pipeline.settings.training.split,
        )
        pieces = forward.outputs(self.split > TRAIN, self.split == TRAIN)
        found, rows = zip(*in_order(pieces, len(self.split), self.pipeline.task.outputs), strict=True)
        items, outputs = np.concatenate(found), torch.cat(rows)
        groups = independent_groups(self.store, self.level, method, items)
        return {
            part: Answers(outputs[torch.from_numpy(kept)], self.targets(items[kept]), groups[kept])
            for part in (VALID, TEST)
            if (kept := self.split[items] == part).any()
        }

    def _hide(self, number: int) -> tuple[Mask, Mapping[Level, TensorLookup]]:
        is_training, hidden = self.split == TRAIN, np.zeros(len(self.split), bool)
        if not self.pipeline.step_transforms:
            return is_training, {}
        with seeded(self.pipeline.seed, _FIRST_ROUND_STREAM + number):
            hidden[is_training] = self.masker.draw().numpy()
        give_back_memory()
        return hidden, self.pipeline.label_lookups(self.store, is_training & ~hidden)

    def _requests(self, first_step: int) -> Iterator[Request]:
        first_round, first_place = divmod(first_step - 1, self.steps_per_round)
        for number in itertools.count(first_round):
            units = self._hidden_units(number)
            for place in range(first_place * (number == first_round), self.steps_per_round):
                shares = np.array_split(units[place :: self.steps_per_round], self.shares)
                for share in self.team.part_of(range(self.shares)):
                    yield Request(shares[share], [self.pipeline.seed, 1 + number, place, share])

    def _hidden_units(self, number: int) -> Indices:
        with seeded(self.pipeline.seed, _FIRST_ROUND_STREAM + number):
            places = self.masker.draw_places().numpy()
        hidden = np.flatnonzero(places < self.masker.hidden_units)
        return self.masker.units[hidden[np.argsort(places[hidden])]]

    def _question(self, batch: Batch, asked: Mask, of_labels: Mapping[Level, TensorLookup]) -> Question:
        items = batch.items
        assert items is not None
        columns = {level: look_up(items[level]).to(self.device) for level, look_up in of_labels.items()}
        seeds = items[self.level][: batch.seeds]
        rows = np.flatnonzero(asked[seeds])
        targets = self.targets(seeds[rows]).to(self.device)
        return question_about(batch.with_columns(columns), torch.from_numpy(rows).to(self.device), targets)

    def _loader(self, requests: Iterable[Request], workers: int) -> BatchLoader:
        return BatchLoader(
            self.sampler,
            requests,
            workers=workers,
            device=self.device,
            keep_sparse=self.pipeline.network.model.takes_sparse,
            backend=self.pipeline.settings.training.backend,
        )

    def _workers(self) -> int:
        """On a CPU they would only take cores from the model."""
        spare = 0 if self.device.type == "cpu" else core_count() // self.team.size - 1
        chosen = self.pipeline.settings.training.workers
        return min(max(spare, 0), 4) if chosen is None else chosen
