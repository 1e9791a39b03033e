"""The bytes that a step saves for its backward pass, with and without recomputation, beside the yardstick's.

The two largest datasets are then trained under a 12 GB budget, which should turn recomputation on by itself.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import measuring
import padded_baseline
import torch

import hedgerow


class ForwardDone(Exception):
    pass


def saved_megabytes(step: Callable[[], object]) -> float:
    """The distinct storages that autograd holds when the first backward pass begins."""
    storages = {}

    def keep(tensor: torch.Tensor) -> None:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    def stop(_: None) -> torch.Tensor:
        raise ForwardDone

    try:
        with torch.autograd.graph.saved_tensors_hooks(keep, stop):
            step()
    except ForwardDone:
        return sum(storage.nbytes() for storage in storages.values()) / 2**20
    raise RuntimeError("There was no backward pass.")


def saved_row(name: str, scratch: Path) -> list[str]:
    measuring.write_archive_for_yardstick(name, scratch)
    base = saved_megabytes(lambda: padded_baseline.measure(scratch, name, "cpu", 1))
    ours = [
        saved_megabytes(lambda mode=mode: hedgerow.train(name, preset="paper", device="cpu", recompute=mode))
        for mode in ("off", "on")
    ]
    return [name, f"{base:,.0f}", *(f"{megabytes:,.0f} (1/{base / megabytes:.0f})" for megabytes in ours)]


def budget_row(name: str, folder: Path) -> list[str]:
    metrics = measuring.train_metrics(folder, name, "--preset", "paper", "--epochs", 2, "--set", "memory_gb=12")
    recompute = json.loads((folder / "run.json").read_text())["settings"]["recompute"]
    return [name, recompute, f"{metrics['seconds_per_step']:.1f}", f"{metrics['peak_memory_mb']:,}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # First, because a child process's peak memory starts from its parent's.
        rows = (budget_row(name, Path(folder, "run")) for name in ("congress", "walmart"))
        measuring.print_table(["Dataset", "Recompute", "Step (s)", "Peak (MB)"], rows)
        rows = (saved_row(name, Path(folder)) for name in measuring.CPU_DATASETS)
        measuring.print_table(["Saved for backward (MB)", "Yardstick", "Default", "Recomputing"], rows)
