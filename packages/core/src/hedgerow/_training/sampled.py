"""Training examples as sampled neighbourhoods.

A *round* hides some training labels, as a full-batch step does, and counts the others over the whole hypergraph.
Its steps then go once through the hidden units. So no seed's label is among its inputs, even through a count.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from .._data.splits import count_per_unit
from .._data.table import TRAIN, VALID, Indices, Mask
from .._fitted.inputs import Inputs
from .._fitted.memory import batch_bytes, room_for
from .._nn.batch import Batch
from .._nn.hardware import core_count, expect_changing_shapes, give_back_memory
from .._nn.network import Network
from .._nn.seeding import CPU, seeded
from .._nn.transfers import sent
from .._sampling.neighbourhoods import BatchLoader, Neighbourhoods, Request
from .._tasks.masking import Masker
from .._tasks.periods import shown_to
from .._tasks.query import Query, RunData
from .._tasks.task import items_within, target_lookup
from .batches import VALUES_TO_VALIDATE, Batches
from .example import Example
from .group import ProcessGroup

# Gives a batch the labels that it is shown.
View = Callable[[Batch], Batch]
_MOST_STEPS_PER_EPOCH = 25
_VALIDATION_BATCHES, _LEAST_VALIDATION_UNITS = 8, 1024
_SHARE_FOR_VALIDATION = 0.1  # of the memory
_FIRST_ROUND_STREAM = 2**48  # beyond that of any step


class SampledBatches(Batches):
    """What a step holds depends on its number alone, not on the workers or the processes that draw it."""

    def __init__(self, inputs: Inputs, data: RunData, group: ProcessGroup) -> None:
        expect_changing_shapes()
        self.inputs, self.data, self.group, self.fitted = inputs, data, group, inputs.fitted
        self.settings, self.level = data.settings, self.fitted.task.level
        self.targets = target_lookup(self.fitted.task, data.store)
        # Under a clock nothing is hidden, so one view serves every step, and validation too.
        shown = shown_to(TRAIN, data, self.level) if data.clock else data.split == TRAIN
        self._timed_view = self._view(shown) if data.clock else None
        timeline = self.fitted.transforms.timeline(data.store, self.fitted.task, shown)
        virtual = self.fitted.network.model.virtual
        self.sampler = Neighbourhoods(data.store, self.level, self.settings.fanout, virtual, inputs.lookups, timeline)
        self.masker = Masker(data, self.level, CPU)
        self.batch_size, self.shards = self.settings.batch_size or 1, max(self.settings.devices, 1)
        self.steps_per_round = -(-self.masker.hidden_units // (self.batch_size * self.shards))
        self.steps_per_epoch = self.settings.steps_per_epoch or min(self.steps_per_round, _MOST_STEPS_PER_EPOCH)
        self.has_validation = bool((data.split == VALID).any())
        self._validation_requests = self._validation_sample() if self.has_validation else []
        self.validation = self._kept_for_validation()
        self._batches: Iterator[Batch] | None = None
        self._round: tuple[int, Mask, View] | None = None

    def draw(self, step: int, shard: int) -> Example:
        if self._batches is None:
            self._batches = iter(self._loader(self._requests(step), self._workers()))
        number = (step - 1) // self.steps_per_round
        if self._round is None or self._round[0] != number:
            self._round = None  # its tables go before the next are made
            self._round = number, *self._hide(number)
        _, hidden, view = self._round
        return self._example(view(next(self._batches)), hidden)

    def validate(self, network: Network) -> tuple[Tensor, Tensor]:
        others = (example for example, _ in self._validation_examples(len(self.validation)))
        found = [(example.run(network)[0], example.targets) for example in itertools.chain(self.validation, others)]
        return self.group.gather([outputs for outputs, _ in found]), self.group.gather([y for _, y in found])

    def close(self) -> None:
        self._batches = self._round = self._timed_view = None
        del self.validation, self.masker, self.sampler

    def _validation_sample(self) -> list[Request]:
        """A fixed sample of the validation units and of their neighbourhoods, divided among the processes."""
        is_valid, seed = self.data.split == VALID, self.settings.seed
        counts = count_per_unit(self.data.store, self.level, is_valid)
        most = max(_VALIDATION_BATCHES * self.batch_size, _LEAST_VALIDATION_UNITS)
        units = np.random.default_rng(seed).permutation(np.flatnonzero(counts))[:most]
        before = counts[units].cumsum() - counts[units]
        units = units[before < items_within(self.fitted.task, VALUES_TO_VALIDATE)]
        groups = np.array_split(units, -(-len(units) // self.batch_size))
        requests = [Request(seeds, [seed, 0, number]) for number, seeds in enumerate(groups)]
        return list(self.group.part_of(requests))

    def _kept_for_validation(self) -> list[Example]:
        """The first examples, as many as there is room for. The others are made anew for each validation."""
        kept, room = [], _SHARE_FOR_VALIDATION * room_for(self.fitted, self.inputs.device)
        for example, size in self._validation_examples(0):
            if (room := room - size) < 0:
                break
            kept.append(example)
        return kept

    def _validation_examples(self, first: int) -> Iterator[tuple[Example, int]]:
        """Each with its size in bytes. Autocast is off, so that they are the same whenever they are made."""
        view, is_valid = self._timed_view, self.data.split == VALID
        for batch in self._loader(self._validation_requests[first:], 0):
            with torch.autocast(self.inputs.device.type, enabled=False):
                view = view or self._view(self.data.split == TRAIN)
                shown = view(batch)
            yield self._example(shown, is_valid), batch_bytes(shown)

    def _hide(self, number: int) -> tuple[Mask, View]:
        is_training, hidden = self.data.split == TRAIN, np.zeros(len(self.data.split), bool)
        if not self.data.hides_labels:
            return is_training, self._timed_view or self._view(is_training)
        with seeded(self.settings.seed, _FIRST_ROUND_STREAM + number):
            hidden[is_training] = self.masker.draw().numpy()
        give_back_memory()
        return hidden, self._view(is_training & ~hidden)

    def _view(self, shown: Mask) -> View:
        of_labels = self.fitted.transforms.label_lookups(self.data.store, self.fitted.task, shown)
        add_past = self.fitted.transforms.past_adder(self.data.store, self.fitted.task, shown)

        def show(batch: Batch) -> Batch:
            assert batch.items is not None
            columns = {level: sent(look_up(batch.items[level]), batch.device) for level, look_up in of_labels.items()}
            return add_past(batch.with_columns(columns))

        return show

    def _requests(self, first_step: int) -> Iterator[Request]:
        first_round, first_place = divmod(first_step - 1, self.steps_per_round)
        for number in itertools.count(first_round):
            units = self._hidden_units(number)
            for place in range(first_place if number == first_round else 0, self.steps_per_round):
                shards = np.array_split(units[place :: self.steps_per_round], self.shards)
                for shard in self.group.part_of(range(self.shards)):
                    yield Request(shards[shard], [self.settings.seed, 1 + number, place, shard])

    def _hidden_units(self, number: int) -> Indices:
        with seeded(self.settings.seed, _FIRST_ROUND_STREAM + number):
            places = self.masker.draw_places().numpy()
        hidden = np.flatnonzero(places < self.masker.hidden_units)
        return self.masker.units[hidden[np.argsort(places[hidden])]]

    def _example(self, batch: Batch, wanted: Mask) -> Example:
        seeds = batch.seed_items(self.level)
        rows = np.flatnonzero(wanted[seeds])
        query = Query(self.data.store, rows, targets=self.targets(seeds[rows]))
        return Example.of(query, batch, self.inputs)

    def _loader(self, requests: Iterable[Request], workers: int) -> BatchLoader:
        return BatchLoader(
            self.sampler,
            requests,
            workers=workers,
            device=self.inputs.device,
            keep_sparse=self.fitted.network.model.takes_sparse,
            backend=self.settings.backend,
        )

    def _workers(self) -> int:
        """On a CPU they would only take cores from the model."""
        spare = 0 if self.inputs.device.type == "cpu" else core_count() // self.group.size - 1
        return min(max(spare, 0), 4) if self.settings.workers is None else self.settings.workers
