"""Pack the kernel tests, the speed table and its data into one file, for an offline host with torch and Triton."""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from gpu_check import PAYLOAD
from wheelhouse import ROOT, TEST_TOOLS, add_host_options, gather

_MOST_BYTES = 60_000_000
_PACKAGES = "core", "exchangers", "models"
# The packages ask for these, but training HMP on a GPU imports none of them.
_UNUSED = "numba==999", "llvmlite==999", "lightgbm==999", "scikit-learn==999"
# Triton 3.6's interpreter, which a rehearsal needs, fails with newer ones.
_NUMPY = "numpy<2.4"
_BENCHMARKS = "speed.py", "measuring.py", "packed.py", "padded_baseline.py"


def unpack_wheels(wheels: Path, site: Path) -> None:
    """Without their own tests, which are large."""
    for path in wheels.glob("*.whl"):
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(site, [name for name in wheel.namelist() if "/tests/" not in name])


def add_sources(folder: Path) -> None:
    for part in ("tests", "benchmarks"):
        (folder / part).mkdir()
    for path in ROOT.glob("packages/exchangers/tests/*.py"):
        shutil.copy(path, folder / "tests")
    for name in _BENCHMARKS:
        shutil.copy(ROOT / "benchmarks" / name, folder / "benchmarks")


def add_data(folder: Path, datasets: list[str]) -> None:
    folder.mkdir()
    subprocess.run([sys.executable, ROOT / "benchmarks/packed.py", "pack", folder, *datasets], check=True)


def write_bundle(folder: Path, out: Path, python: str) -> None:
    """A zip that Python can run, around an xz archive, which is far smaller than the wheels."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(out, "w") as bundle:
        bundle.comment = python.encode()
        bundle.write(ROOT / "scripts/gpu_check.py", "__main__.py")
        with bundle.open(PAYLOAD, "w") as payload, tarfile.open(fileobj=payload, mode="w:xz", preset=4) as archive:
            archive.add(folder, ".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("datasets", nargs="*", help="by default the speed table's nine")
    parser.add_argument("--out", type=Path, default=Path("dist/hedgerow-gpu.pyz"), help="the file to write")
    add_host_options(parser)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        wheels, folder = Path(scratch, "wheels"), Path(scratch, "bundle")
        folder.mkdir()
        add_sources(folder)
        add_data(folder / "data", given.datasets)
        numpy = [] if any(pin.startswith("numpy==") for pin in given.has) else [_NUMPY]
        gather(wheels, given, dict.fromkeys(_PACKAGES, ""), [*TEST_TOOLS, *numpy], _UNUSED)
        unpack_wheels(wheels, folder / "site")
        write_bundle(folder, given.out, given.python)
    size = given.out.stat().st_size
    print(f"{given.out} is {size / 1e6:.1f} MB. On the host: python {given.out.name}")
    if size > _MOST_BYTES:
        sys.exit(f"That is over {_MOST_BYTES / 1e6:.0f} MB. Name what else the host has with --has.")


if __name__ == "__main__":
    main()
