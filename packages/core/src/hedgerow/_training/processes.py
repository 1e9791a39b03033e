"""Continuing a run in several processes on this machine, through torchrun.

Run as a module, this is one of those processes. It reports to the caller in lines of JSON.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from .. import _errors
from .hardware import core_count
from .trainer import Progress

_MARK = "hedgerow-job:"
log = logging.getLogger("hedgerow")


def resume_in_processes(folder: Path, processes: int, device: str, on_epoch: Callable[[Progress], None] | None) -> None:
    # -P, or a file in the user's folder could stand in for a library.
    torchrun = [sys.executable, "-P", "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    worker = ["--no-python", "--", sys.executable, "-P", "-m", __name__, str(folder.absolute()), device]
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
                if not line.startswith(_MARK):
                    print(line, end="")
                    continue
                kind, content = json.loads(line.removeprefix(_MARK))
                if kind == "error":
                    errors.append(getattr(_errors, content[0], _errors.HedgerowError)(content[1]))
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
    if causes := [error for error in errors if not isinstance(error, _errors.LostWorkerError)]:
        raise causes[0]
    if crash := [line for line in output.splitlines() if line.startswith("[rank")]:
        raise RuntimeError("A training process failed:\n" + "\n".join(crash))
    log.debug("%s", output)
    raise _errors.LostWorkerError(
        f"A training process was ended, perhaps for lack of memory. Continue with: hedgerow train --resume {folder}"
    )


def _report(kind: str, content: Any) -> None:
    """If the caller is gone, this raises, and so ends the job."""
    os.write(sys.stdout.fileno(), f"{_MARK}{json.dumps([kind, content])}\n".encode())


class _LogReporter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report("log", [record.levelno, record.getMessage()])


def _work(folder: str, device: str) -> None:
    from .._runs.folder import RunFolder
    from .team import team_for
    from .train import resume_reserved

    def on_epoch(progress: Progress) -> None:
        _report("progress", attrs.astuple(progress))

    log.setLevel(logging.INFO)
    log.addHandler(_LogReporter())
    try:
        resume_reserved(RunFolder(folder), team_for(None), device, None, on_epoch)
    except _errors.HedgerowError as error:
        _report("error", [type(error).__name__, str(error)])
        raise SystemExit(2) from None


if __name__ == "__main__":
    _work(*sys.argv[1:])
