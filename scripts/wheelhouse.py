"""Build Hedgerow's wheels, and gather what they and their tests need, for an offline Linux host that has torch."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TEST_TOOLS = ("pytest", "hypothesis")
_EXTRAS = {"core": "[report,tensorboard,tune]", "datasets": "[test]"}


def pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def placeholder(folder: Path, pin: str) -> Path:
    """An empty wheel for a package that the host has, so that pip fetches neither it nor its dependencies."""
    name, version = pin.replace("-", "_").split("==")
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    return path


def add_host_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", default="3.12", help="the host's Python")
    parser.add_argument("--machine", default="x86_64", help="the host's processor")
    parser.add_argument("--torch", default="2.11.0", help="the host's torch")
    parser.add_argument("--has", nargs="*", default=[], metavar="NAME==VERSION", help="what else the host has")


def gather(
    out: Path, host: argparse.Namespace, packages: Mapping[str, str], more: Sequence[str], unused: Sequence[str] = ()
) -> None:
    """Wheels of some packages with their extras, of `more`, and of all that those need and the host lacks."""
    # pip matches each tag exactly, so every glibc up to torch's own 2.28 is listed.
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29))]
    tags = [f"--python-version={host.python}", *(f"--platform={platform}_{host.machine}" for platform in platforms)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pip("wheel", "--no-deps", "--wheel-dir", folder, *(ROOT / "packages" / name for name in packages))
        wheels = {next(folder.glob(f"hedgerow_{name}-*.whl")): extras for name, extras in packages.items()}
        # Also without their extras, or a pip older than 23.3 would look for them on PyPI.
        own = [*wheels, *(f"{wheel}{extras}" for wheel, extras in wheels.items() if extras)]
        placeholders = [placeholder(folder, pin) for pin in (f"torch=={host.torch}", *host.has, *unused)]
        pip("download", "--dest", out, "--only-binary=:all:", *tags, *placeholders, *own, *more)
    for wheel in placeholders:
        (out / wheel.name).unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("wheelhouse"), help="the folder to fill")
    add_host_options(parser)
    given = parser.parse_args()
    for stale in given.out.glob("hedgerow_*.whl"):  # pip would keep a file of the same name
        stale.unlink()
    packages = {folder.name: _EXTRAS.get(folder.name, "") for folder in sorted(ROOT.glob("packages/*/"))}
    gather(given.out, given, packages, TEST_TOOLS)
    wheels = list(given.out.glob("*.whl"))
    print(f"{given.out} holds {len(wheels)} wheels, {sum(wheel.stat().st_size for wheel in wheels) / 1e6:.0f} MB.")
    print("On the host:")
    print(f"  pip install --no-index --find-links {given.out} {given.out}/hedgerow_*.whl", *TEST_TOOLS)


if __name__ == "__main__":
    main()
