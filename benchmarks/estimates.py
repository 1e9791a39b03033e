"""The memory that `train` expects a full batch to need, beside the peak of two epochs.

The peak leaves out that of the same model on a tiny dataset, which is the libraries' share.
"""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import HEDGEROW, print_table, train_metrics

CASES = [
    "stack-physics",
    "coauth-dblp",
    "coauth-dblp --set recompute=on",
    "walmart",
    "stack-biology --preset paper",
    "walmart --model allset-transformer",
    "dblp-ca --model alldeepsets",
]


def rows(cases: list[str], folder: Path) -> Iterator[list[str]]:
    libraries = train_metrics(folder, "zoo", "--epochs", 2)["peak_memory_mb"]
    for case in cases:
        command = [HEDGEROW, "train", *case.split(), "--batch-size", "0", "--epochs", "2", "--out", folder, "--force"]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        peak = int(re.findall(r'"peak_memory_mb": (\d+)', (folder / "metrics.json").read_text())[0])
        yield [case, re.findall(r"needs about (\S+ .B)", said)[0], f"{(peak - libraries) / 1024:.1f} GB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, help="each a dataset with options for `train`")
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Run", "Estimate", "Peak"], rows(parser.parse_args().cases, Path(folder)))


if __name__ == "__main__":
    main()
