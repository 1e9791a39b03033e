"""One of the processes that `processes.py` launches. It reports to its launcher in lines of JSON."""

import json
import logging
import os
import sys
from typing import Any

import attrs

from .._base.errors import HedgerowError
from .._runs.folder import RunFolder
from .group import group_for
from .processes import MARK
from .train import resume_reserved


def _report(kind: str, content: Any) -> None:
    """If the launcher is gone, this raises, and so ends the job."""
    os.write(sys.stdout.fileno(), f"{MARK}{json.dumps([kind, content])}\n".encode())


class _LogReporter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report("log", [record.levelno, record.getMessage()])


def _work(path: str, device: str) -> None:
    log = logging.getLogger("hedgerow")
    log.setLevel(logging.INFO)
    log.addHandler(_LogReporter())
    try:
        resume_reserved(
            RunFolder(path), group_for(None), device, None, lambda at: _report("progress", attrs.astuple(at))
        )
    except HedgerowError as error:
        _report("error", [type(error).__name__, str(error)])
        raise SystemExit(2) from None


if __name__ == "__main__":
    _work(*sys.argv[1:])
