"""The check on first use, with kernels that are made to be wrong or to raise."""

import copy
import logging

import pytest
import torch
from cases import TRITON_DEVICE, assert_near, shuffled_segments
from torch.utils.checkpoint import checkpoint

from hedgerow_exchangers import NormedExchanger, Switch, add_exchanged, describe_path
from hedgerow_exchangers.ops import backends, checked, trials, verdicts, window

pytest.importorskip("triton")

KERNELS = {
    "attention": ["full._forward", "full._backward", "upstream._delta"],
    "Performer": ["performer_kernels.forward", "performer_kernels.backward"],
    "rows": ["stream._normalise", "stream._normalise_backward", "stream._add", "stream._take"],
    "attention on the past": ["window._dots", "window._mix", "window._spread"],
}


@pytest.fixture(autouse=True)
def first_use(monkeypatch, caplog):
    monkeypatch.setattr(verdicts, "_verdicts", {})
    monkeypatch.setattr(verdicts, "_said", set())
    monkeypatch.setattr(backends, "_name", lambda _, dtype: None if dtype == torch.float64 else "checked")
    caplog.set_level(logging.INFO, "hedgerow")


@pytest.fixture
def small_trials(monkeypatch):
    """The interpreter is slow."""
    monkeypatch.setattr(trials, "_EXACT_SIZES", (2, 5))
    monkeypatch.setattr(trials, "_PERFORMER_SIZES", (6,))


@pytest.fixture
def launches(monkeypatch):
    """The names of the kernels launched so far. Set `launches.fault` to be called with each name and its arguments."""
    kernel_class = type(verdicts.triton_kernels().stream._add)

    class Launches(list):
        fault = staticmethod(lambda name, arguments: arguments)

    seen, run = Launches(), kernel_class.run

    def noted(self, *arguments, **options):
        seen.append(f"{self.fn.__module__.rpartition('.')[2]}.{self.fn.__name__}")
        return run(self, *seen.fault(seen[-1], arguments), **options)

    monkeypatch.setattr(kernel_class, "run", noted)
    return seen


def layer(sizes=(1, 3, 9), fused=True, dtype=torch.float32):
    """The output and the gradients of a layer with odd widths and dropout, in which segments above 4 take Performer."""
    torch.manual_seed(1)
    branch = NormedExchanger(5, Switch(5, dropout=0.2, threshold=4)).to(TRITON_DEVICE, dtype)
    segments = shuffled_segments(sizes, TRITON_DEVICE)
    x = torch.randn(sum(sizes), 5).to(TRITON_DEVICE, dtype).requires_grad_()
    out = add_exchanged(x, x, [(branch, segments)]) if fused else checkpoint(branch, x, segments, use_reentrant=False)
    return out, *torch.autograd.grad(out.square().sum(), [x, *branch.parameters()])


def past(dtype=torch.float32):
    torch.manual_seed(1)
    x, y = (torch.randn(rows, 1, 3).to(TRITON_DEVICE, dtype).requires_grad_() for rows in (6, 4))
    end = torch.tensor([0, 1, 2, 3, 4, 4], device=TRITON_DEVICE)
    slots = window.Window(torch.zeros_like(end), end, 4, 2)
    out = window.mix(window.dots(x, y, slots), y, slots)
    return out, *torch.autograd.grad(out.square().sum(), [x, y])


def assert_right(work, **options):
    """In float64 there are no kernels."""
    for position, pair in enumerate(zip(work(**options), work(**options, dtype=torch.float64), strict=True)):
        assert_near(f"result {position}", *pair, 1e-4)


def said(caplog, level):
    return [record.getMessage() for record in caplog.records if record.levelno == level]


def path():
    return describe_path(torch.empty(0, device=TRITON_DEVICE).device, torch.float32)


def test_right_kernels_are_announced_checked_once_and_used(launches, caplog):
    assert_right(layer)
    assert_right(past)
    assert len(said(caplog, logging.INFO)) == len(KERNELS)
    assert all(line.startswith("Compiling the GPU kernels") for line in said(caplog, logging.INFO))
    assert not said(caplog, logging.WARNING)
    assert path().startswith("Triton kernels")
    launches.clear()
    layer(sizes=(2, 2, 7, 8))
    assert launches.count("full._forward") == 2
    assert launches.count("performer_kernels.backward") == launches.count("stream._add") == 1


@pytest.mark.parametrize(("subject", "kernel"), [(subject, k) for subject, names in KERNELS.items() for k in names])
def test_a_wrong_kernel_is_reported_once_and_replaced(small_trials, launches, caplog, subject, kernel):
    def on_other_numbers(name, arguments):
        """It reads and writes copies of its vectors, so its results are never filled in."""
        return [x.clone() if name == kernel and torch.is_tensor(x) and x.ndim > 1 else x for x in arguments]

    launches.fault, work = on_other_numbers, past if "past" in subject else layer
    assert_right(work)
    launches.clear()
    work()
    assert kernel not in launches
    assert sum(f"for {subject} " in line for line in said(caplog, logging.WARNING)) == 1
    assert len(said(caplog, logging.WARNING)) == 1
    assert path().startswith("plain PyTorch")
    assert subject in path()


def test_a_gradient_that_is_one_per_cent_off_is_caught(small_trials, monkeypatch, caplog):
    kernels = verdicts.triton_kernels()
    backward = kernels.backward
    monkeypatch.setattr(kernels, "backward", lambda *arguments: (1.01 * backward(*arguments)[0], None))
    assert_right(layer, sizes=(2, 3))
    (warning,) = said(caplog, logging.WARNING)
    assert "wrong gradient of the queries" in warning


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "operator"])
def test_without_a_compiler_everything_is_plain_after_one_warning(launches, caplog, fused):
    def fail(name, arguments):
        raise RuntimeError("Failed to find C compiler.")

    launches.fault = fail
    assert_right(layer, fused=fused)
    assert_right(past)
    (warning,) = said(caplog, logging.WARNING)
    assert "Failed to find C compiler" in warning
    assert path().startswith("plain PyTorch, since")


def test_a_full_gpu_is_no_verdict(small_trials, launches, caplog):
    def fail(name, arguments):
        raise torch.OutOfMemoryError

    working, launches.fault = launches.fault, fail
    with pytest.raises(torch.OutOfMemoryError):
        past()
    launches.fault = working
    past()
    assert path().startswith("Triton kernels")


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast(TRITON_DEVICE, torch.bfloat16)])
def test_the_check_ignores_the_callers_modes_and_leaves_the_random_state(small_trials, caplog, mode):
    branch = NormedExchanger(8, Switch(8, threshold=4)).to(TRITON_DEVICE)
    segments, x = shuffled_segments([3, 9], TRITON_DEVICE), torch.randn(12, 8, device=TRITON_DEVICE)
    generators = [torch.default_generator, *torch.cuda.default_generators]
    before = copy.deepcopy([generator.get_state() for generator in generators])
    with mode():
        add_exchanged(x, x, [(branch, segments)])
    assert list(verdicts._verdicts.values()) == [True] * 3
    assert all(map(torch.equal, before, (generator.get_state() for generator in generators)))


def test_a_layer_takes_ten_launches_once_its_spans_are_found(small_trials, launches):
    branch = NormedExchanger(8, Switch(8, dropout=0.1)).to(TRITON_DEVICE)
    segments, x = shuffled_segments([3, 9], TRITON_DEVICE), torch.randn(12, 8, device=TRITON_DEVICE)
    for _ in range(2):
        launches.clear()
        add_exchanged(x, x, [(branch, segments)]).sum().backward()
    assert len(launches) == 10
    for _ in range(2):
        launches.clear()
        branch(x, segments).sum().backward()
    assert "spans._find_spans" not in launches


def test_an_odd_view_is_copied_before_a_kernel_reads_it_and_never_added_to(launches):
    x = torch.randn(33, device=TRITON_DEVICE)[1:].view(4, 8)
    rows = torch.arange(4, device=TRITON_DEVICE)
    addresses = []
    launches.fault = lambda name, arguments: addresses.append(arguments[2].data_ptr()) or arguments
    block, total = checked.stream.take(x, rows, torch.float32)
    assert torch.equal(block, x)
    assert addresses[-1] % 16 == 0
    with pytest.raises(ValueError, match="of its own"):
        checked.stream.add(x, rows, block, total)
