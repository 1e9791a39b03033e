"""Step time and peak memory of `hedgerow train --preset paper`, beside the padded yardstick's in the same run."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import measuring

VARIANTS = {"Default": [], "float32": ["--set", "precision=float32"]}
GPU_DATASETS = [*measuring.CPU_DATASETS, "coauth-dblp", "email-eu", "stack-physics", "congress", "walmart"]


def rows(datasets: list[str], device: str, steps: int, scratch: Path) -> Iterator[list[str]]:
    ratios: dict[str, list[tuple[float, float]]] = {variant: [] for variant in VARIANTS}
    for name in datasets:
        measuring.write_archive_for_yardstick(name, scratch)
        script = Path(__file__).with_name("padded_baseline.py")
        base = json.loads(measuring.output_of(sys.executable, script, name, "--data", scratch, "--device", device))
        arguments = scratch / "run", name, "--preset", "paper", "--device", device
        measuring.train_metrics(*arguments, "--epochs", 1)  # fills the caches of kernels and features
        row = [name, f"{base['seconds_per_step'] * 1e3:,.0f} ms, {base['peak_memory_mb']:,} MB"]
        for variant, flags in VARIANTS.items():
            ours = measuring.train_metrics(*arguments, "--epochs", 1 + steps, *flags)
            seconds, memory = ours["seconds_per_step"], ours["peak_memory_mb"]
            speed, share = base["seconds_per_step"] / seconds, memory / base["peak_memory_mb"]
            ratios[variant].append((speed, share))
            row += [f"{seconds * 1e3:,.0f} ms, {memory:,} MB", f"**{speed:.1f}x**", f"{share:.2f}"]
        yield row
    means = [map(statistics.geometric_mean, zip(*pairs, strict=True)) for pairs in ratios.values()]
    yield [
        "Geometric mean",
        "",
        *(cell for speed, share in means for cell in ("", f"**{speed:.1f}x**", f"{share:.2f}")),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--steps", type=int, default=7)
    given = parser.parse_args()
    names = given.datasets or (GPU_DATASETS if given.device == "cuda" else measuring.CPU_DATASETS)
    header = ["Dataset", "Yardstick", *(cell for variant in VARIANTS for cell in (variant, "Speed", "Memory"))]
    with tempfile.TemporaryDirectory() as folder:
        measuring.print_table(header, rows(names, given.device, given.steps, Path(folder)))
