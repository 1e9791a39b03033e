"""Whether a launcher such as torchrun started this process as one of several."""

import os


def launched_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if {"RANK", "MASTER_ADDR"} <= os.environ.keys() else 1


def local_rank() -> int | None:
    """This process's place among those of its machine, if it was launched."""
    rank = os.environ.get("LOCAL_RANK", "")
    return int(rank) if rank.isdecimal() else None


def is_follower() -> bool:
    """Whether another process of the same job does the reporting and the writing."""
    return launched_size() > 1 and int(os.environ["RANK"]) > 0
