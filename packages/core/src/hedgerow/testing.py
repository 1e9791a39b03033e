"""Checks of the plugin contracts, for a plugin's own tests. Each raises `AssertionError` with the broken rule."""

import copy
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from ._data.parts import part_of
from ._data.past import Timeline
from ._data.splits import unit_side
from ._data.store import Hypergraph
from ._data.table import LEVELS, Level, Table
from ._nn.batch import Batch, Outline
from ._nn.exchanger import Exchanger, construct_exchanger
from ._nn.model import Model, Schema
from ._nn.network import Network
from ._nn.segments import Segments
from ._nn.sparse import as_features
from ._sampling.layerwise import Layerwise
from ._sampling.neighbourhoods import Neighbourhoods

__all__ = ["check_exchanger", "check_model"]

_SEGMENT_SIZES = (3, 1, 0, 2, 17, 1, 130, 5, 0)
_TIMES, _LABEL_WIDTH = 20, 2


def check_exchanger(
    factory: Callable[..., Exchanger], *, width: int = 12, heads: int = 3, device: str = "cpu", **options: Any
) -> None:
    """Check shapes, equivariance, independence of segments, gradients, reloading, autocast and any `past_only`."""
    with torch.random.fork_rng():
        torch.manual_seed(0)

        def build() -> Any:
            return construct_exchanger(factory, width, heads, 0.25, _LABEL_WIDTH, **options).to(device)

        exchanger = build()
        _require(isinstance(exchanger, Exchanger), "An exchanger must be a subclass of hedgerow.Exchanger.")
        index = torch.arange(len(_SEGMENT_SIZES)).repeat_interleave(torch.tensor(_SEGMENT_SIZES))
        index = index[torch.randperm(len(index))].to(device)
        x, labels = (torch.randn(len(index), columns, device=device) for columns in (width, _LABEL_WIDTH))
        times = torch.randint(_TIMES, (len(index),), device=device)

        def grouped(index: Tensor, rows: Any = ..., labels: Tensor = labels) -> Segments:
            segments = Segments(index, len(_SEGMENT_SIZES))
            return _timed(segments, times[rows], labels[rows]) if exchanger.past_only else segments

        segments = grouped(index)

        given = x.clone()
        out = exchanger.eval()(given, segments)
        _require(out.shape == x.shape, f"The output must have the input's shape {x.shape}, not {out.shape}.")
        _require(torch.equal(given, x), "The input must not be changed.")
        _require(bool(out.isfinite().all()), "The output must be finite, also beside empty segments.")
        _require(torch.equal(out, exchanger(x, segments)), "Evaluation must not be random.")

        rows, names = torch.randperm(len(x), device=device), torch.randperm(segments.count, device=device)
        shuffled = exchanger(x[rows], grouped(names[index[rows]], rows))
        _require_close(shuffled, out[rows], "Shuffling rows and segments must shuffle the output likewise.")
        for segment in index.unique():
            inside = index == segment
            alone = exchanger(x[inside], grouped(torch.zeros_like(index[inside]), inside))
            _require_close(alone, out[inside], "A segment's output must not depend on the other segments.")
        if exchanger.past_only:
            is_late = times >= _TIMES // 2
            alone = ~is_late
            alone[(times == _TIMES // 2).nonzero()[0]] = True
            other_x, other_labels = x.where(alone[:, None], -x), labels.where(~is_late[:, None], -labels)
            changed = exchanger(other_x, grouped(index, labels=other_labels))
            _require_close(changed[alone], out[alone], "A row may see only itself and earlier rows, and not its label.")

        _check_reload(exchanger, build(), lambda module: module(x, segments))
        _check_gradients(exchanger, exchanger.train()(x, segments))
        with torch.autocast(x.device.type, torch.bfloat16):
            rough = exchanger.eval()(x.bfloat16(), segments)
        error = (rough.float() - out).norm() / out.norm().clamp(min=1e-6)
        _require(bool(error < 0.1), "Under bfloat16 autocast the output must stay near the float32 one.")


def check_model(model_class: Any, *, device: str = "cpu", **settings: Any) -> None:
    """Check rows, order-blindness, gradients, reloading, and any `hops`, `steps` and `with_clock`, at all three levels.

    The hypergraph has more hyperedges than nodes, an isolated node, an empty hyperedge, two identical
    hyperedges, a repeated member and a long chain.
    """
    members = [
        [0],
        [1],
        [0, 1],
        [1, 0],
        [2, 3, 3],
        [],
        [0, 1, 2, 3, 4],
        [4, 2],
        *([v, v + 1] for v in range(6, 12)),
        [4, 6],
    ]
    random = np.random.default_rng(0)
    hyperedge, node = np.array([(e, v) for e, nodes in enumerate(members) for v in nodes]).T
    counts = {"nodes": 13, "hyperedges": len(members), "incidences": len(node)}
    tables: dict[str, Any] = {name: Table(n, features=random.normal(size=(n, 5))) for name, n in counts.items()}
    data = Hypergraph(hyperedge, node, **tables)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for level in LEVELS:
            _check_model_at(level, data, model_class, model_class.Settings(**settings), device)
        if model_class.with_clock is not None:
            for_a_clock = model_class.Settings(**{**settings, **model_class.with_clock})
            for level in ("hyperedge", "incidence"):
                _check_past_only(level, data, model_class, for_a_clock, device)


def _check_model_at(level: Level, data: Hypergraph, model_class: Any, settings: Any, device: str) -> None:
    def build() -> Network:
        model = model_class(Schema.of(data, level), settings)
        _require(isinstance(model, Model), "A model must be a subclass of hedgerow.Model.")
        return Network(model, Schema.of(data, level), 3).to(device)

    def outputs(network: Any, hypergraph: Hypergraph = data) -> Any:
        return network(Batch.of(hypergraph, network.model.virtual, device=device))[0]

    network = build().eval()
    out = outputs(network)
    _require(out.shape == (data.count(level), 3), f"There must be one row per {level}, not {len(out)}.")
    _require(bool(out.isfinite().all()), f"The {level} outputs must be finite.")

    # A tied model has weights for each node and hyperedge, so only its incidences can change places.
    random = np.random.default_rng(1)
    movable = ["incidence"] if network.model.tied else LEVELS
    order = {at: random.permutation(data.count(at)) if at in movable else np.arange(data.count(at)) for at in LEVELS}
    changes: dict[str, Any] = {f"{at}s": data.table(at).take(order[at]) for at in LEVELS}
    changes |= {f"{s}_index": np.argsort(order[s])[data.index(s)[order["incidence"]]] for s in ("node", "hyperedge")}
    shuffled = outputs(network, attrs.evolve(data, **changes))
    _require_close(shuffled, out[order[level]], f"Shuffling the data must shuffle the {level} outputs likewise.")

    if network.model.hops is not None and network.model.steps():
        _check_parts(network, data, out)
    _check_reload(network, build(), outputs)
    if level == "node":  # at other levels a model may have parts that nothing reads
        out, own_loss = network.train()(Batch.of(data, network.model.virtual, device=device))
        _check_gradients(network, out if own_loss is None else out + own_loss)


@torch.no_grad()
def _check_past_only(level: Level, data: Hypergraph, model_class: Any, settings: Any, device: str) -> None:
    """Hyperedges 2k and 2k + 1 share a time. The first few must not notice when all others are taken away."""
    schema = attrs.evolve(Schema.of(data, level), has_clock=True, label_width=_LABEL_WIDTH)
    network = Network(model_class(schema, settings), schema, 3).to(device).eval()
    labels = torch.randn(data.count("incidence"), _LABEL_WIDTH)

    def outputs(hyperedges: int) -> Any:
        part, rows = part_of(data, np.arange(hyperedges), np.arange(data.count("node")))
        batch = Batch.of(part, network.model.virtual, device=device)
        times = torch.from_numpy(part.index("hyperedge") // 2)
        return network(attrs.evolve(batch, by_node=_timed(batch.by_node, times, labels[rows])))[0]

    whole = outputs(data.count("hyperedge"))
    for hyperedges in (3, 7):
        early = outputs(hyperedges)
        _require_close(early, whole[: len(early)], f"Under a clock, a {level} may see only earlier hyperedges.")


def _timed(segments: Segments, times: Tensor, labels: Tensor) -> Segments:
    moments = times.cpu().numpy()
    return segments.with_past(Timeline(moments, moments, np.ones(len(times), bool)), labels)


@torch.no_grad()
def _check_parts(network: Network, data: Hypergraph, whole: Tensor) -> None:
    model, readout, level = network.model, network.readout, network.readout.level
    sampler = Neighbourhoods(data, level, [0] * network.hops, model.virtual)
    for batch in sampler.loader(range(data.count(unit_side(level))), 1, device=whole.device):
        expected = whole[batch.seed_items(level)]
        _require_close(network(batch)[0], expected, f"A {level}'s output must depend on no more than `hops` hops.")

    def batch_of(outline: Outline) -> Batch:
        assert outline.items is not None
        features = {at: as_features(sampler.features[at](outline.items[at]), whole.device, False) for at in LEVELS}
        return Batch.build(outline, features, whole.device, "torch")

    for states, batch in Layerwise(sampler.outliner, 3).run(model.steps(), level, model.width, batch_of):
        rule = "Each of the `steps` must mix rows only within its side, and together they must equal `forward`."
        _require_close(network.head(readout(states, batch)), whole[batch.seed_items(level)], rule)


def _check_reload(module: nn.Module, fresh: nn.Module, run: Callable[[Any], Tensor]) -> None:
    fresh.load_state_dict(copy.deepcopy(module.state_dict()))
    _require_close(run(fresh.eval()), run(module.eval()), "All that was drawn at random must be in the state dict.")


def _check_gradients(module: nn.Module, out: Tensor) -> None:
    if out.requires_grad:
        out.backward(torch.randn_like(out))
    for name, parameter in module.named_parameters():
        has_one = parameter.grad is not None and bool(parameter.grad.isfinite().all())
        _require(has_one or not parameter.requires_grad, f"The parameter {name} must get a finite gradient.")


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _require_close(actual: Tensor, expected: Tensor, rule: str) -> None:
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4, msg=lambda detail: f"{rule}\n{detail}")
