"""Fitting estimators, and weighing them against the network on validation."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._data.hashing import id_hashes, row_hashes
from .._data.splits import count_per_unit, units_of
from .._data.table import TRAIN, VALID, Indices, Mask, mask_of
from .._fitted.blend import Blend
from .._fitted.inputs import Inputs
from .._fitted.outputs import differ_only_in_items
from .._nn.batch import Batch
from .._nn.estimator import Estimator, Labelled
from .._nn.item_features import ItemFeatures
from .._sampling.neighbourhoods import Neighbourhoods, Request
from .._tasks.folds import queries_by_fold
from .._tasks.periods import shown_to
from .._tasks.query import Answers, Query, RunData
from .._tasks.task import Task, defines, items_within, target_lookup

log = logging.getLogger("hedgerow")
_MOST_ITEMS = {TRAIN: 2**16, VALID: 2**14}
_MOST_OUTPUTS = {TRAIN: 2**25, VALID: 2**23}
_LEAST_IF_QUICK, _SHARE_IF_QUICK = 2**13, 0.25
# In validation items. It draws the weights towards equal ones, which matters only where those are few.
_PRIOR = 5.0
_LEAST_WEIGHT = 0.02
_ONE_ASIDE_IN = 10


class Examples(NamedTuple):
    """What estimators are fitted on. `validation_query` asks a network about the same items as `validation`."""

    training: Labelled
    validation: Labelled | None
    validation_query: Query | None

    @classmethod
    def of(cls, inputs: Inputs, data: RunData, is_quick: bool = False) -> "Examples":
        """No item's features hold its own label. Of many items, some stand for all, and fewer if it `is_quick`."""
        task, store, is_training = inputs.fitted.task, data.store, data.split == TRAIN
        shown = {part: shown_to(part, data, task.level) if data.clock else is_training for part in (TRAIN, VALID)}
        items = np.flatnonzero(_chosen(task, data, VALID))
        query = Query(store, items, shown[VALID], targets=target_lookup(task, store)(items)) if len(items) else None
        chosen = _chosen(task, data, TRAIN, is_quick)
        folds = queries_by_fold(data, store, task.level, shown[TRAIN], task.level, chosen)
        return cls(_labelled(inputs, folds), _labelled(inputs, [query]) if query else None, query)

    @classmethod
    def for_refit(cls, inputs: Inputs, data: RunData) -> "Examples":
        """With nothing held out, an estimator still has to know when to stop. It tells from some of the training."""
        task, store, is_training = inputs.fitted.task, data.store, data.split == TRAIN
        side, unit = units_of(store, task.level)
        is_aside = (id_hashes(store, side, data.settings.seed + 3) % np.uint64(_ONE_ASIDE_IN) == 0)[unit]
        chosen = _chosen(task, data, TRAIN)

        def labelled(items: Mask) -> Labelled:
            return _labelled(inputs, queries_by_fold(data, store, task.level, is_training, task.level, items))

        if not (chosen & is_aside).any() or not (chosen & ~is_aside).any():
            return cls(labelled(chosen), None, None)
        return cls(labelled(chosen & ~is_aside), labelled(chosen & is_aside), None)

    def teach(self, estimator: Estimator, seed: int) -> None:
        estimator.fit(self.training, self.validation, seed)


def _chosen(task: Task, data: RunData, part: int, is_quick: bool = False) -> Mask:
    in_part: Mask = data.split == part
    if task.objective == "classes":  # one that training lacks cannot be learned
        labels = task.labels(data.store)
        in_part &= ~np.isin(labels.categories, task.unknown_classes(labels))[labels.codes]
    count = max(int(in_part.sum()), 1)
    most = min(count, _MOST_ITEMS[part], items_within(task, _MOST_OUTPUTS[part]))
    share = (min(most, max(_LEAST_IF_QUICK, _SHARE_IF_QUICK * most)) if is_quick else most) / count
    if share >= 1:
        return in_part
    items = np.flatnonzero(in_part)
    keys = row_hashes(data.store, task.level, items, data.settings.seed + 2)
    return mask_of(len(in_part), items[keys <= np.quantile(keys, share, method="higher")])


def _labelled(inputs: Inputs, queries: Iterable[Query]) -> Labelled:
    task, parts, items = inputs.fitted.task, [], []
    for query in queries:
        for batch, rows, found in _batches(inputs, query):
            parts.append(ItemFeatures.of(batch, task.level, rows))
            items.append(found)
    targets = target_lookup(task, inputs.store)(np.concatenate(items))
    y = targets if task.objective == "classes" else task.as_outputs(targets)
    return Labelled(ItemFeatures.stack(parts), y.numpy(), lambda x: float(task.loss(torch.tensor(x), targets)))


def _batches(inputs: Inputs, query: Query) -> Iterator[tuple[Batch, Indices, Indices]]:
    """Batches that hold the query's items with all their incidences, where they stand there, and which they are."""
    items, level, store = np.asarray(query.items), inputs.fitted.task.level, inputs.store
    if not inputs.layerwise:
        yield inputs.showing(query.shown), items, items
        return
    wanted = mask_of(store.count(level), items)
    seeds = np.flatnonzero(count_per_unit(store, level, wanted))
    sampler = Neighbourhoods(store, level, [] if level == "incidence" else [0], features={})
    batch = inputs.parts_showing(query.shown)(sampler.outline(Request(seeds, [0])))
    rows = np.flatnonzero(wanted[batch.seed_items(level)])
    rows = rows[np.argsort(batch.seed_items(level)[rows])]
    yield batch, rows, batch.seed_items(level)[rows]


def can_blend_afterwards(inputs: Inputs, data: RunData) -> bool:
    """Whether the network's own outputs for all held-out items can be kept, and come from plain queries."""
    task, count = inputs.fitted.task, int(np.count_nonzero(data.split > TRAIN))
    return not inputs.layerwise and not defines(task, "held_out") and count <= items_within(task, _MOST_OUTPUTS[VALID])


def blended(inputs: Inputs, alone: Mapping[int, Answers]) -> dict[int, Answers]:
    """From the network's own answers, the blend's decisions."""
    fitted, found, last = inputs.fitted, {}, None
    for part, (query, outputs) in alone.items():
        if last is None or not differ_only_in_items(last, query):
            batch, last = inputs.showing(query.shown), query
        together = fitted.blend(outputs.to(inputs.device), batch, np.asarray(query.items)).cpu()
        found[part] = Answers(query, fitted.task.decisions(together))
    return found


def weigh(blend: Blend, task: Task, model: str, outputs: Tensor, examples: Examples) -> dict[str, Any]:
    """Give the blend the weights with the least validation loss. `outputs` are the network's. Returns the facts."""
    assert examples.validation is not None
    assert examples.validation_query is not None
    targets, x = examples.validation_query.targets, examples.validation.x
    parts = {model: outputs, **{name: torch.tensor(one.estimate(x)) for name, one in blend.estimators.items()}}
    weights = _best_weights(task, parts, targets)
    blend.own_weight = weights[model]
    blend.weights = {name: weights[name] for name in blend.estimators if weights[name]}

    def scores(weights: Mapping[str, float]) -> dict[str, float]:
        summed = torch.stack([weight * parts[name] for name, weight in weights.items()]).sum(0)
        return {
            "loss": float(task.loss(summed, targets)),
            task.selection: task.metrics(summed, targets)[task.selection],
        }

    without = scores(_best_weights(task, {name: parts[name] for name in blend.estimators}, targets))
    facts = {"weights": weights, "alone": {name: scores({name: 1}) for name in parts}, "without_network": without}
    _log_blend(facts, scores(weights), task.selection, model)
    return facts


def _best_weights(task: Task, parts: Mapping[str, Tensor], targets: Tensor) -> dict[str, float]:
    from scipy.optimize import minimize

    stacked, equal = torch.stack(list(parts.values()), -1), np.full(len(parts), 1 / len(parts))

    @torch.enable_grad()
    def loss_and_gradient(values: Any) -> tuple[float, Any]:
        weights = torch.tensor(values, requires_grad=True)
        straying = (weights - 1 / len(parts)).square().sum()
        loss = task.loss(stacked @ weights.float(), targets) + _PRIOR / len(targets) * straying
        return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    best = minimize(loss_and_gradient, equal, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(parts)).x
    is_kept = best >= _LEAST_WEIGHT * best.max()
    return dict(zip(parts, (best * is_kept if best.any() else equal).round(4).tolist(), strict=True))


def _log_blend(facts: Mapping[str, Any], blended: Mapping[str, float], metric: str, model: str) -> None:
    alone = ", ".join(
        f"{name} {facts['alone'][name][metric]:.4f} (weight {w:.2f})" for name, w in facts["weights"].items()
    )
    log.info("Blending on validation, where each alone has a %s of: %s.", metric, alone)
    without = facts["without_network"]
    log.info(
        "The network %s takes it from %.4f to %.4f, and the loss from %.4f to %.4f.",
        *(model, without[metric], blended[metric], without["loss"], blended["loss"]),
    )
