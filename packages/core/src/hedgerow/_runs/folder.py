"""The files of a run folder. None holds a pickle."""

from __future__ import annotations

import json
import logging
import math
import os
import re
import shutil
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from .._base import __version__
from .._base.errors import HedgerowError
from .._base.files import PARTIAL, PathLike, atomic_write, locked_folder, writing

log = logging.getLogger("hedgerow")

FORMAT_VERSION = 2

SETTINGS = "run.json"
DATA = "data.h5"
FITTED = "fitted.safetensors"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
HISTORY = "history.csv"
METRICS = "metrics.json"
APPENDED = "appended.h5"
ADDITION = re.compile(r"appended-([0-9]{9})-[0-9a-f]{8}\.h5")
REPORT = "report.html"
_FILES = (REPORT, METRICS, SETTINGS, CHECKPOINT, WEIGHTS, HISTORY, APPENDED, FITTED, DATA)
_LOCK, _REPLACEMENT = ".lock", ".replacement"
_ARRAY, _TENSOR = "$array", "$tensor"


class RunFolder:
    """`run.json` marks a run that has started, and `metrics.json` one that has finished.

    A run that is to replace another trains in a folder within it, so that the old one lasts until the new one is whole.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    def has(self, name: str) -> bool:
        return (self.path / name).exists() or (self.path / name).is_symlink()

    def file(self, name: str) -> Path:
        """The path of a file to read. A link could lead to one that is none of the run's business."""
        path = self.path / name
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise HedgerowError(f"{path} is a link or a folder, and a run reads only files of its own. Copy it in.")
        return path

    def check_is_free(self, force: bool) -> None:
        taken = [name for name in _FILES if self.has(name)]
        if taken and not force:
            what = "a run" if self.has(SETTINGS) else f"a file called {taken[0]}"
            resume = "--resume to continue it, " if self.has(SETTINGS) and not self.has(METRICS) else ""
            raise HedgerowError(
                f"{self.path} already holds {what}. Pass {resume}--force to replace it, or another --out."
            )

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Hold the folder for a training. If that writes nothing, a folder that was made for it goes again."""
        is_new = not self.path.exists()
        with self.locked():
            self.remove_partial_files()
            try:
                yield
            finally:
                with suppress(OSError):
                    (self.path / _LOCK).unlink()
                    if is_new:
                        self.path.rmdir()

    @contextmanager
    def starting(self) -> Iterator[RunFolder]:
        """Yield a scratch folder, whose files become those of `in_training` once all are written."""
        with writing(self.path), locked_folder(self.path, PARTIAL) as scratch:
            fresh = RunFolder(scratch)
            yield fresh
            self.discard_replacement()
            if any(map(self.has, _FILES)):
                log.info("What is in %s stays until the new run has finished.", self.path)
                scratch.rename(self.path / _REPLACEMENT)
            else:
                self._take_files_of(fresh)

    @property
    def in_training(self) -> RunFolder:
        """The folder that training writes: that of a replacement, or else this one."""
        replacement = RunFolder(self.path / _REPLACEMENT)
        is_there = replacement.has(SETTINGS) or replacement.has(METRICS)
        return replacement if is_there and not replacement.path.is_symlink() else self

    def finish_replacing(self) -> None:
        """Put a finished replacement in the old run's place. If this is cut short, it can be done again."""
        replacement = self.in_training
        if replacement is self or not replacement.has(METRICS):
            return
        if self.has(APPENDED):
            log.warning("Replacing %s also drops the rows that were appended to it.", self.path)
        with writing(self.path):
            for name in (METRICS, REPORT, APPENDED):
                (self.path / name).unlink(missing_ok=True)
            self.discard_additions()
            self._take_files_of(replacement)
        self.discard_replacement()

    def discard_additions(self) -> None:
        for name in self.additions():
            (self.path / name).unlink()

    def additions(self) -> list[str]:
        """The names of the files of single appends, in their order."""
        return sorted(name for name in os.listdir(self.path) if ADDITION.fullmatch(name))  # noqa: PTH208, for its speed

    def discard_replacement(self) -> None:
        shutil.rmtree(self.path / _REPLACEMENT, ignore_errors=True)

    def _take_files_of(self, other: RunFolder) -> None:
        for name in filter(other.has, reversed(_FILES)):
            (other.path / name).replace(self.path / name)

    @contextmanager
    def locked(self, patience: float = 0) -> Iterator[None]:
        """Keep other processes out. One that holds the folder already is given `patience` seconds, or -1 for ever."""
        if self.path.exists() and not self.path.is_dir():
            raise HedgerowError(f"{self.path} is a file. Give the name of a folder.")
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self.file(_LOCK), timeout=patience).acquire()
            except filelock.Timeout as error:
                advice = "Wait, or choose another --out."
                raise HedgerowError(f"Another process is at work in {self.path}. {advice}") from error
        with lock:
            yield

    def remove_partial_files(self) -> None:
        """Clear away what a killed process was in the middle of writing."""
        for partial in self.path.glob(f"{PARTIAL}*"):
            shutil.rmtree(partial, ignore_errors=True)

    def read_settings(self) -> dict[str, Any]:
        if not self.has(SETTINGS):
            raise HedgerowError(f"{self.path} is not a run folder: it has no {SETTINGS}.")
        header = self.read_json(SETTINGS)
        if not isinstance(header.get("format_version"), int) or not isinstance(header.get("settings"), dict):
            raise self.damaged(SETTINGS, "it lacks its format version or its settings")
        if not 1 <= header["format_version"] <= FORMAT_VERSION:
            raise HedgerowError(
                f"{self.path} has run format {header['format_version']}, but this Hedgerow reads "
                f"formats 1 to {FORMAT_VERSION}. Upgrade Hedgerow."
            )
        return dict(header["settings"])

    def mark_as_current(self) -> None:
        """So that a Hedgerow that would overlook some of its files refuses it."""
        if self.read_json(SETTINGS)["format_version"] != FORMAT_VERSION:
            self.write_settings(self.read_settings())

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        self.write_json(SETTINGS, {"format_version": FORMAT_VERSION, "hedgerow": __version__, "settings": settings})

    def read_text(self, name: str) -> str:
        with self.reading(name) as path:
            return path.read_text(encoding="utf-8")

    def read_json(self, name: str) -> dict[str, Any]:
        with self.reading(name) as path:
            return dict(json.loads(path.read_text(encoding="utf-8")))

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        self.write_text(name, json.dumps(without_infinities(content), indent=2, ensure_ascii=False) + "\n")

    def write_text(self, name: str, text: str) -> None:
        with atomic_write(self.path / name, force=True) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def write_state(self, name: str, state: Mapping[str, Any]) -> None:
        """Save JSON data that has tensors or arrays among its values, as one safetensors file."""
        tensors: dict[str, torch.Tensor] = {}

        def set_aside(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            key = str(len(tensors))
            is_array = isinstance(value, np.ndarray)
            tensor = torch.from_numpy(value.copy()) if is_array else value.detach().to("cpu", copy=True)
            tensors[key] = tensor.contiguous()
            return {_ARRAY if is_array else _TENSOR: key}

        tree = json.dumps(state, default=set_aside)
        self.write_tensors(name, tensors, {"state": tree})

    def read_state(self, name: str) -> dict[str, Any]:
        tensors, metadata = self.read_tensors(name)

        def put_back(value: dict[str, Any]) -> Any:
            if value.keys() == {_ARRAY}:
                return tensors[value[_ARRAY]].numpy()
            return tensors[value[_TENSOR]] if value.keys() == {_TENSOR} else value

        with self.reading(name):
            return dict(json.loads(metadata["state"], object_hook=put_back))

    def write_tensors(
        self, name: str, tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None
    ) -> None:
        with atomic_write(self.path / name, force=True) as scratch:
            scratch.touch()
            usual_mode = scratch.stat().st_mode  # safetensors would let no other user read it
            try:
                save_file(dict(tensors), scratch, metadata)
            except SafetensorError as error:
                raise OSError(str(error)) from error
            scratch.chmod(usual_mode)

    def read_tensors(self, name: str) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
        with self.reading(name) as path, safe_open(path, "pt") as file:
            return {key: file.get_tensor(key).clone() for key in file.keys()}, file.metadata()  # noqa: SIM118

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Yield a file's path, and blame that file for whatever goes wrong with its content."""
        try:
            yield self.file(name)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
            raise self.damaged(name, f"it lacks {error}" if isinstance(error, KeyError) else error) from error

    def damaged(self, name: str, cause: object) -> HedgerowError:
        reason = textwrap.shorten(str(cause), 200).rstrip(".")
        return HedgerowError(
            f"The run's file {self.path / name} is missing or damaged: {reason}. Restore it, or train again."
        )


def without_infinities(content: Any) -> Any:
    """JSON has no word for a number that is not finite, so that becomes null."""
    if isinstance(content, Mapping):
        return {key: without_infinities(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return list(map(without_infinities, content))
    return None if isinstance(content, float) and not math.isfinite(content) else content
