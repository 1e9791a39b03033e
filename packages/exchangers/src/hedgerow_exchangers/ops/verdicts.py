"""Whether the Triton kernels can be trusted: each trial is held once in a process, against plain PyTorch on the CPU."""

import importlib
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from . import plain
from .trials import Trial

log = logging.getLogger("hedgerow")

_verdicts: dict[Trial, bool] = {}
_said: set[str] = set()


def triton_kernels() -> Any:
    """Imported only now, because Triton is slow to load, and may fail to."""
    return importlib.import_module(".cuda", __package__)


def passes(trial: Trial) -> bool:
    """After the first call this touches no device, so a step that has run once can be captured as a graph."""
    if trial not in _verdicts:
        _say(logging.INFO, f"Compiling the GPU kernels for {trial}, unless they are cached, and checking them.")
        # A new thread has none of the caller's modes: autocast, inference, or hooks on the tensors that are saved.
        with ThreadPoolExecutor(1) as thread:
            fault = thread.submit(_fault, trial).result()
        if fault:
            _say(logging.WARNING, f"{fault} Plain PyTorch takes their place, which is slower.")
        _verdicts[trial] = fault is None
    return _verdicts[trial]


def describe(device: torch.device) -> str:
    """What runs on a device, in words that stay true when a later trial fails."""
    held = {trial: verdict for trial, verdict in _verdicts.items() if trial.device == device}
    failed = ", ".join(dict.fromkeys(str(trial) for trial, verdict in held.items() if not verdict))
    if not failed:
        return "Triton kernels where they pass their check"
    if not any(held.values()):
        return f"plain PyTorch, since the Triton kernels failed their check for {failed}"
    return f"plain PyTorch for {failed}, and otherwise Triton kernels where they pass their check"


def _fault(trial: Trial) -> str | None:
    # The caller may be one of autograd's own threads, which must not be handed work while it waits.
    with torch.autograd.set_multithreading_enabled(False):
        expected = trial.results(plain, torch.device("cpu"))
    try:
        actual = {name: x.cpu() for name, x in trial.results(triton_kernels(), trial.device).items()}
    except torch.OutOfMemoryError:  # it says nothing about the kernels
        raise
    except Exception as error:
        log.debug("The check for %s raised:", trial, exc_info=True)
        # Without the trial's name, so that a missing compiler is reported once and not for every shape.
        return f"Some Triton kernels cannot be built or run on {trial.device} ({_summary(error)})."
    for name, wanted in expected.items():
        error_share = float((actual[name].float() - wanted).abs().max() / wanted.abs().max().clamp(min=1e-3))
        if not error_share <= trial.tolerance:
            return f"On {trial.device}, the Triton kernels for {trial} give a wrong {name}."
    return None


def _summary(error: Exception) -> str:
    """Triton's errors quote source code before they give the reason."""
    last_line = "".join(str(error).strip().splitlines()[-1:])
    return f"{type(error).__name__}: {last_line[:300].rstrip('.')}"


def _say(level: int, message: str) -> None:
    if message not in _said:
        _said.add(message)
        log.log(level, "%s", message)
