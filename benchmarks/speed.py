"""Step time and peak memory of `hedgerow train --preset paper`, beside the padded yardstick's in the same run."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import measuring
import packed

VARIANTS = {"Default": {}, "float32": {"precision": "float32"}}
AVX2_ALONE = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "znver3",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2",
}


def train_metrics(source: str | Path, scratch: Path, settings: dict[str, object]) -> dict[str, Any]:
    """On a named dataset by the command, or on a packed one."""
    if isinstance(source, Path):
        return packed.train_metrics(source, settings)
    flags = (part for key, value in settings.items() for part in ("--set", f"{key}={value}"))
    return measuring.train_metrics(scratch / "run", source, *flags)


def rows(datasets: list[str], device: str, steps: int, scratch: Path, folder: Path | None) -> Iterator[list[str]]:
    ratios: dict[str, list[tuple[float, float]]] = {variant: [] for variant in VARIANTS}
    for name in datasets:
        source = folder / f"{name}.npz" if folder else name
        measuring.write_archive_for_yardstick(name, scratch, packed.load(source) if folder else None)
        script = Path(__file__).with_name("padded_baseline.py")
        base = json.loads(measuring.output_of(sys.executable, script, name, "--data", scratch, "--device", device))
        settings = {"preset": "paper", "device": device}
        train_metrics(source, scratch, settings | {"epochs": 1})  # fills the caches of kernels and features
        row = [name, f"{base['seconds_per_step'] * 1e3:,.0f} ms, {base['peak_memory_mb']:,} MB"]
        for variant, own in VARIANTS.items():
            ours = train_metrics(source, scratch, settings | own | {"epochs": 1 + steps})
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
    parser.add_argument("--packed", type=Path, help="take the datasets from this folder, which packed.py filled")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2, on a newer processor")
    given = parser.parse_args()
    if given.avx2:
        os.environ.update(AVX2_ALONE)
        del VARIANTS["Default"]  # which is float32 there
    names = given.datasets or (measuring.GPU_DATASETS if given.device == "cuda" else measuring.CPU_DATASETS)
    if given.packed:
        there = [name for name in measuring.GPU_DATASETS if (given.packed / f"{name}.npz").exists()]
        names = given.datasets or there
        if not names or not set(names) <= set(there):
            parser.error(f"The packed datasets are: {', '.join(there) or 'none'}.")
    header = ["Dataset", "Yardstick", *(cell for variant in VARIANTS for cell in (variant, "Speed", "Memory"))]
    with tempfile.TemporaryDirectory() as folder:
        measuring.print_table(header, rows(names, given.device, given.steps, Path(folder), given.packed))
