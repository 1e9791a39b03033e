"""Run Hedgerow's kernel tests and its speed table from this one file, on a host that has torch and Triton.

Nothing is installed: the file unpacks into a temporary folder. `gpu_bundle.py` builds it.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

PAYLOAD = "payload.tar.xz"
_KERNEL_TESTS = "triton or cuda or checked"
_DESCRIBE = """
import sys, torch, triton
if sys.argv[1] == "cuda" and not torch.cuda.is_available():
    sys.exit("torch sees no GPU. To rehearse without one, pass --device cpu.")
card = torch.cuda.get_device_name() if sys.argv[1] == "cuda" else "no GPU"
print(f"Python {sys.version.split()[0]}, torch {torch.__version__}, Triton {triton.__version__}, {card}")
"""


def unpack(folder: Path) -> None:
    with zipfile.ZipFile(Path(__file__).parent) as bundle:
        if (python := bundle.comment.decode()) != f"{sys.version_info.major}.{sys.version_info.minor}":
            sys.exit(f"This file was built for Python {python}. Use that, or build it again with --python.")
        with bundle.open(PAYLOAD) as payload, tarfile.open(fileobj=payload, mode="r|xz") as archive:
            archive.extractall(folder, filter="data")


def run(folder: Path, device: str, *arguments: object) -> bool:
    """Whether Python succeeds with these arguments, and with the bundle's packages before the host's."""
    environment = os.environ | {"PYTHONPATH": str(folder / "site"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    if device == "cpu":  # the tests then take Triton's interpreter
        environment["CUDA_VISIBLE_DEVICES"] = ""
    command = [sys.executable, "-u", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", help="of the speed table; by default all in this file")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--steps", type=int, default=7, help="timed steps for each dataset")
    parser.add_argument("--only", choices=["tests", "speed"])
    given = parser.parse_args()
    speed = "--packed", "data", "--device", given.device, "--steps", given.steps, *given.datasets
    parts = {
        "tests": ("-m", "pytest", "-q", "-ra", "--tb=short", "--disable-warnings", "-k", _KERNEL_TESTS, "tests"),
        "speed": ("benchmarks/speed.py", *speed),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        unpack(folder)
        if not run(folder, given.device, "-c", _DESCRIBE, given.device):
            sys.exit(1)
        chosen = [given.only] if given.only else parts
        failed = [part for part in chosen if not run(folder, given.device, *parts[part])]
    if failed:
        sys.exit(f"Failed: {' and '.join(failed)}.")


if __name__ == "__main__":
    main()
