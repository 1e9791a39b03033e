"""Runs the jobs of peers.py, each in a fresh process. It works in either environment."""

import json
import math
import multiprocessing
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace
from typing import Any

import numpy as np
import peers_models
import torch
from scipy.sparse import csr_array

Job = dict[str, Any]
# Imported before memory is counted, by whichever environment has them.
LIBRARIES = [
    *("peers_models", "torch._dynamo", "pandas", "scipy.sparse", "sklearn", "torch_geometric", "torch_scatter"),
    *("hedgerow._training.train", "hedgerow_models.hmp.model", "hedgerow_models.hypergt.model", "performer_pytorch"),
]


def median_seconds(work: Callable[[], object], job: Job, repeats: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        if job["device"] == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started

    seconds = [once()]
    while len(seconds) < repeats and sum(seconds) < (job["seconds"] or math.inf):
        seconds.append(once())
    return statistics.median(seconds)


def peak_mb(job: Job) -> float:
    if job["device"] == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def run_hedgerow(job: Job) -> dict[str, Any]:
    import hedgerow

    before, arrays = peak_mb(job), np.load(job["path"])
    features = csr_array(arrays["x"]) if job["is_sparse"] else arrays["x"]
    nodes = hedgerow.Table(len(arrays["y"]), features=features, labels=arrays["y"].astype(str))
    data = hedgerow.Hypergraph(arrays["hyperedge"], arrays["node"], nodes=nodes)
    epochs, chosen = job["steps"] + 1, {key: job[key] for key in ("model", "precision", "device")}
    run = hedgerow.train(data, preset="paper", settings=job["settings"], epochs=epochs, validate_every=epochs, **chosen)
    peak, precision = peak_mb(job) - before, run.settings["precision"]
    model = run.network.model
    batch = hedgerow.Batch.of(data, model.virtual, device=job["device"], keep_sparse=model.takes_sparse)
    with torch.no_grad(), torch.autocast(job["device"], torch.bfloat16, enabled=precision == "bfloat16"):
        run.network.eval()(batch)  # fills the batch's caches
        inference = median_seconds(lambda: run.network.eval()(batch), job, max(1, job["steps"] // 2))
    return {"step": run.metrics["seconds_per_step"], "inference": inference, "peak_mb": peak, "precision": precision}


def run_peer(job: Job) -> dict[str, Any]:
    build = peers_models.contests()[job["contest"]].builds[job["library"]]
    package = peers_models.import_library(job["library"])
    before = peak_mb(job)
    arrays = {key: torch.tensor(x, device=job["device"]) for key, x in np.load(job["path"]).items()}
    settings = SimpleNamespace(**job["defaults"] | job["settings"])
    module, forward = build(package, peers_models.Problem(**arrays, model=job["model"], settings=settings))
    module.to(job["device"])
    if job["model"] == "hypergt":  # these make their encodings in their first call
        with torch.no_grad():
            module.eval()
            forward()
    optimizer = torch.optim.Adam(module.parameters(), weight_decay=job["settings"].get("weight_decay", 0))
    scored = torch.arange(0, len(arrays["y"]), 2, device=job["device"])

    def step() -> None:
        logits, own_loss = forward()
        (torch.nn.functional.cross_entropy(logits[scored], arrays["y"][scored].long()) + own_loss).backward()
        optimizer.step()
        optimizer.zero_grad()

    module.train()
    step()
    result = {"step": median_seconds(step, job, job["steps"]), "peak_mb": peak_mb(job) - before}
    module.eval()
    with torch.no_grad():
        return result | {"inference": median_seconds(forward, job, max(1, job["steps"] // 2))}


def run(job: Job) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    try:
        result = run_hedgerow(job) if job["library"] == "hedgerow" else run_peer(job)
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        result = {"error": "out of memory"}
    print(job["dataset"], job["contest"], job["library"], result, file=sys.stderr)
    return result


if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(LIBRARIES)
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        print(json.dumps(list(pool.map(run, json.load(sys.stdin)))))
