"""Incidences that the sampler draws in a second, on one core and from a warm store.

python benchmarks/sampler.py stack-biology coauth-dblp roles.h5
"""

import argparse
import time
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from measuring import print_table

import hedgerow


def millions_a_second(counts: Iterable[int]) -> str:
    started = time.perf_counter()
    return f"{sum(counts) / (time.perf_counter() - started) / 1e6:.1f}"


def rows(name: str, batch_size: int, batches: int) -> Iterator[list[str]]:
    store = hedgerow.load(name)
    for fanout in ([16, 16], [10, 10, 10]):
        sampler = hedgerow.Neighbourhoods(store, "incidence", fanout, features={})
        loader = sampler.loader(range(store.count("hyperedge")), batch_size)
        warm_up, requests = (list(islice(loader.sampler, batches)) for _ in range(2))
        size = sum(sampler.outline(request).counts["incidence"] for request in warm_up) // len(warm_up)
        drawn = millions_a_second(sampler.outline(request).counts["incidence"] for request in requests)
        as_batches = iter(loader)
        next(as_batches)  # shuffles the seeds
        built = millions_a_second(batch.counts["incidence"] for batch in islice(as_batches, batches))
        yield [name, ",".join(map(str, fanout)), f"{size:,}", drawn, built]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--batches", type=int, default=40)
    given = parser.parse_args()
    torch.set_num_threads(1)
    header = ["Store", "Fanout", "Incidences in a batch", "Drawn, millions a second", "As a `Batch`"]
    print_table(header, (row for name in given.data for row in rows(name, given.batch_size, given.batches)))


if __name__ == "__main__":
    main()
