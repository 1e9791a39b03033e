"""What the user is told when processes cannot talk to each other."""

import subprocess
import sys

import pytest
import torch

import hedgerow
from hedgerow._base.errors import LostWorkerError
from hedgerow._training import processes
from hedgerow._training.group import ProcessGroup

OF_NCCL = "NCCL error in: NCCLUtils.cpp:77, unhandled system error\nncclSystemError: no space left in /dev/shm"


@pytest.mark.parametrize(("message", "is_shown"), [(OF_NCCL, True), ("Connection closed by peer", False)])
def test_nccls_error_is_shown_and_not_taken_for_a_lost_process(monkeypatch, message, is_shown):
    def fail(_):
        raise torch.distributed.DistBackendError(message)

    monkeypatch.setattr(torch.distributed, "all_reduce", fail)
    with pytest.raises(hedgerow.HedgerowError) as caught:
        ProcessGroup(0, 2).average(torch.nn.Linear(1, 1), torch.zeros(()), 1)
    assert (message in str(caught.value)) == is_shown
    assert isinstance(caught.value, LostWorkerError) != is_shown


@pytest.mark.parametrize(
    ("printed", "told"), [(OF_NCCL, "no space left in /dev/shm"), ("Signal 9 received", "perhaps for lack of memory")]
)
def test_nccls_last_words_reach_the_launcher(monkeypatch, tmp_path, printed, told):
    dying, start = [sys.executable, "-c", f"import sys; sys.exit({printed!r})"], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: start(dying, **options))
    with pytest.raises(hedgerow.HedgerowError, match=told):
        processes.resume_in_processes(tmp_path, 2, "cuda", None)
