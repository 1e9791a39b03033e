"""The files of a run folder. None holds a pickle."""

from __future__ import annotations

import json
import logging
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from .._errors import HedgerowError
from .._files import PathLike, atomic_write

log = logging.getLogger("hedgerow")

FORMAT_VERSION = 1

SETTINGS = "run.json"
DATA = "data.h5"
FITTED = "fitted.safetensors"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
HISTORY = "history.csv"
METRICS = "metrics.json"
APPENDED = "appended.h5"
REPORT = "report.html"
_FILES = (REPORT, METRICS, SETTINGS, CHECKPOINT, WEIGHTS, HISTORY, APPENDED, FITTED, DATA)
_ARRAY, _TENSOR = "$array", "$tensor"


class RunFolder:
    """`run.json` marks a run that has started, and `metrics.json` one that has finished."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def check_is_free(self, force: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise HedgerowError(f"{self.path} is a file. Give the name of a folder for the run.")
        taken = [name for name in _FILES if self.has(name)]
        if taken and not force:
            what = "a run" if self.has(SETTINGS) else f"a file called {taken[0]}"
            resume = "--resume to continue it, " if self.has(SETTINGS) and not self.has(METRICS) else ""
            raise HedgerowError(
                f"{self.path} already holds {what}. Pass {resume}--force to replace it, or another --out."
            )

    @contextmanager
    def starting(self) -> Iterator[RunFolder]:
        """Yield a scratch folder, whose files replace those of any earlier run once all are written."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            within = self.path if self.path.exists() else self.path.parent
            with tempfile.TemporaryDirectory(dir=within, prefix=".partial-") as scratch:
                fresh = RunFolder(Path(scratch, "run"))
                yield fresh
                if not self.path.exists():
                    fresh.path.rename(self.path)
                    return
                if self.has(APPENDED):
                    log.warning("Replacing %s also drops the rows that were appended to it.", self.path)
                for name in _FILES:
                    (self.path / name).unlink(missing_ok=True)
                for name in filter(fresh.has, reversed(_FILES)):
                    (fresh.path / name).rename(self.path / name)
        except OSError as error:
            raise HedgerowError(f"Cannot write {self.path}: {error.strerror or error}.") from error

    @contextmanager
    def held(self, patience: float = 0) -> Iterator[None]:
        """Keep other processes out. One that holds the folder already is given `patience` seconds, or -1 for ever."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".lock", timeout=patience).acquire()
        except filelock.Timeout as error:
            raise HedgerowError(f"Another process is at work in {self.path}. Wait, or choose another --out.") from error
        except OSError as error:
            raise HedgerowError(f"Cannot write {self.path}: {error.strerror or error}.") from error
        with lock:
            yield

    def remove_partial_files(self) -> None:
        """Clear away what a killed process was in the middle of writing."""
        for partial in self.path.glob(".partial-*"):
            shutil.rmtree(partial, ignore_errors=True)

    def read_settings(self) -> dict[str, Any]:
        if not self.has(SETTINGS):
            raise HedgerowError(f"{self.path} is not a run folder: it has no {SETTINGS}.")
        header = self.read_json(SETTINGS)
        if header.get("format_version") != FORMAT_VERSION:
            raise HedgerowError(
                f"{self.path} has run format {header.get('format_version')}, but this Hedgerow reads "
                f"format {FORMAT_VERSION}. Upgrade Hedgerow."
            )
        return dict(header["settings"])

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        from .. import __version__

        self.write_json(SETTINGS, {"format_version": FORMAT_VERSION, "hedgerow": __version__, "settings": settings})

    def read_text(self, name: str) -> str:
        with self._reading(name) as path:
            return path.read_text(encoding="utf-8")

    def read_json(self, name: str) -> dict[str, Any]:
        with self._reading(name) as path:
            return dict(json.loads(path.read_text(encoding="utf-8")))

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        self.write_text(name, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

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

        return dict(json.loads(metadata["state"], object_hook=put_back))

    def write_tensors(
        self, name: str, tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None
    ) -> None:
        with atomic_write(self.path / name, force=True) as scratch:
            try:
                save_file(dict(tensors), scratch, metadata)
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def read_tensors(self, name: str) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
        with self._reading(name) as path, safe_open(path, "pt") as file:
            return {key: file.get_tensor(key).clone() for key in file.keys()}, file.metadata()  # noqa: SIM118

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError, SafetensorError) as error:
            raise HedgerowError(f"The run's file {self.path / name} is missing or damaged: {error}.") from error
