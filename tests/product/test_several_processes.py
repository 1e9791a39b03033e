"""Gloo processes on the loopback address."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

import hedgerow

pytestmark = pytest.mark.usefixtures("demo")
DATA = {"hyperedge": "ticket", "node": "account", "label": "role", "nodes": "accounts.csv"}
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

RECORDER = """
import json, os, sys
import torch
import hedgerow
from hedgerow._training.optimizer import Optimizer

steps, take_step = [], Optimizer.step

def recorded(self, lr):
    steps.append({name: weight.grad.clone() for name, weight in self.parameters.items()})
    take_step(self, lr)

Optimizer.step = recorded
results = []
for settings in json.loads(sys.argv[1]):
    run = hedgerow.train("roles.h5", settings=settings)
    results.append({"gradients": steps.copy(), "metrics": run.metrics})
    steps.clear()
torch.save(results, f"rank-{os.environ.get('RANK', 'alone')}.pt")
"""


def test_two_processes_give_the_gradients_of_one_with_the_doubled_batch():
    hedgerow.save(hedgerow.load("roles.csv", **DATA), "roles.h5")
    Path("recorder.py").write_text(RECORDER)
    # Without random draws, and with steps so small that rounding cannot make the weights drift apart.
    exact = {"fanout": 0, "dropout": 0, "precision": "float32", "optimizer": "adam", "lr": 1e-6, "task.balance": True}
    # Hyperedges differ in size, so batches always do. With 3 hidden they differ in seeds too, and with 1 one is empty.
    cases = [{"steps_per_epoch": 3}, {"hidden_share": 3 / 350}, {"hidden_share": 1e-9}]
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    for launcher, size in ((torchrun, 10), ([], 20)):
        settings = json.dumps([{**exact, **case, "epochs": 2, "batch_size": size} for case in cases])
        subprocess.run([sys.executable, *launcher, "recorder.py", settings], check=True, env=ENVIRONMENT)
    for alone, first, second in zip(*(torch.load(f"rank-{rank}.pt") for rank in ("alone", 0, 1)), strict=True):
        assert len(alone["gradients"]) >= 2
        assert all(gradient.any() for gradient in alone["gradients"][0].values())
        torch.testing.assert_close(first["gradients"], alone["gradients"], rtol=1e-3, atol=2e-5)
        torch.testing.assert_close(second["gradients"], first["gradients"], rtol=0, atol=0)
        assert second["metrics"] == first["metrics"]


def test_a_killed_worker_ends_the_job_and_the_resumed_run_equals_an_unbroken_one(program, cli):
    hedgerow.save(hedgerow.load("roles.csv", **DATA), "roles.h5")
    options = "--devices 2 --batch-size 32 --epochs 40 --set checkpoint_seconds=0 --set validate_every=1"
    command = [program, "train", "roles.h5", *options.split(), "--out", "broken"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT) as job:
        while not Path("broken/checkpoint.safetensors").exists():
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.02)
        family = psutil.Process(job.pid).children(recursive=True)
        next(process for process in family if process.environ().get("RANK") == "1").kill()
        said = job.stderr.read()
    assert job.returncode == 2
    assert "hedgerow train --resume broken" in said
    assert "Traceback" not in said
    assert not psutil.wait_procs(family, timeout=10)[1]
    assert not Path("broken/metrics.json").exists()

    assert "Resuming after epoch" in cli("train --resume broken --devices 2").stderr
    unbroken = hedgerow.train("roles.h5", devices=2, batch_size=32, epochs=40, validate_every=1)
    resumed = hedgerow.open_run("broken")
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in unbroken.history]
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)
