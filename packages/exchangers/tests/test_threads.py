"""The CPU kernels beside forks and threads. Numba picks its threading layer once, so each case has its own process."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from hedgerow import Segments
from hedgerow_exchangers import ISAB, NormedExchanger, Switch, add_exchanged


@torch.no_grad()
def exchange(x, switch, isab):
    """It passes through every kernel, and through products large enough for torch's own threads."""
    segments = Segments(torch.arange(len(x)) % 300)
    return isab(add_exchanged(x, x, [(switch, segments)]), segments).numpy()


def exchange_in_forks_and_threads():
    torch.manual_seed(0)
    calls = [(torch.randn(3_000, 32), NormedExchanger(32, Switch(32, heads=4)), ISAB(32, heads=4)) for _ in range(2)]
    expected = [exchange(*call) for call in calls]

    # The fork comes first: one made just as a thread ends can hang torch's own matrix products.
    with multiprocessing.get_context("fork").Pool(2) as pool:
        forked = pool.starmap_async(exchange, calls).get(timeout=60)
    torch.testing.assert_close(forked, expected, atol=1e-4, rtol=0)

    with ThreadPoolExecutor(2) as threads:
        futures = [threads.submit(exchange, *call) for call in calls * 10]
    torch.testing.assert_close([future.result() for future in futures], expected * 10, atol=1e-4, rtol=0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("layer", "threads"), [("default", "1"), ("default", "2"), ("workqueue", "2")])
def test_forks_and_threads_get_the_same_results(layer, threads):
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
    subprocess.run([sys.executable, __file__], env=os.environ | variables, check=True, timeout=300)


if __name__ == "__main__":
    exchange_in_forks_and_threads()
