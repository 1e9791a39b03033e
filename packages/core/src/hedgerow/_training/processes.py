"""Continuing a run in several processes on this machine, through torchrun."""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .._base import errors as error_classes
from .._nn.hardware import core_count
from .trainer import Progress

MARK = "hedgerow-job:"
_NCCL_FAULT = re.compile(r"NCCL (WARN|error)|nccl\w+Error")
log = logging.getLogger("hedgerow")


def resume_in_processes(folder: Path, processes: int, device: str, on_epoch: Callable[[Progress], None] | None) -> None:
    # -P, or a file in the user's folder could stand in for a library.
    torchrun = [sys.executable, "-P", "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    worker = ["--no-python", "--", sys.executable, "-P", "-m", f"{__package__}.worker", str(folder.absolute()), device]
    defaults = {"OMP_NUM_THREADS": str(max(1, core_count() // processes))}
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"
    errors = []
    with (
        tempfile.TemporaryFile("w+", errors="replace") as noise,
        tempfile.TemporaryDirectory() as logs,
        subprocess.Popen(
            [*torchrun, f"--nproc-per-node={processes}", f"--log-dir={logs}", *worker],
            stdout=subprocess.PIPE,
            stderr=noise,
            text=True,
            env={**defaults, **os.environ},
        ) as job,
    ):
        try:
            for line in job.stdout or ():
                if not line.startswith(MARK):
                    print(line, end="")
                    continue
                kind, content = json.loads(line.removeprefix(MARK))
                if kind == "error":
                    errors.append(getattr(error_classes, content[0], error_classes.HedgerowError)(content[1]))
                elif kind == "log":
                    log.log(content[0], "%s", content[1])
                elif on_epoch:
                    on_epoch(Progress(*content))
            if not job.wait():
                return
        finally:
            job.terminate()
            job.communicate()
        noise.seek(0)
        output = noise.read()
    if causes := [error for error in errors if not isinstance(error, error_classes.LostWorkerError)]:
        raise causes[0]
    if crash := [line for line in output.splitlines() if line.startswith("[rank")]:
        raise RuntimeError("A training process failed:\n" + "\n".join(crash))
    log.debug("%s", output)
    # NCCL's watchdog aborts a process from another thread, so nothing but its own lines tells why.
    if of_nccl := [line for line in output.splitlines() if _NCCL_FAULT.search(line)]:
        raise error_classes.HedgerowError("\n".join(["The GPUs could not exchange gradients.", *of_nccl]))
    raise error_classes.LostWorkerError(
        f"A training process was ended, perhaps for lack of memory. Continue with: hedgerow train --resume {folder}"
    )
