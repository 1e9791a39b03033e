"""Training's progress as TensorBoard scalars."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from .._base.errors import HedgerowError, from_extra
from .._base.files import PathLike
from .trainer import Progress

if TYPE_CHECKING:
    from torch.utils.tensorboard.writer import SummaryWriter


class TensorBoard:
    """An `on_epoch` callback that logs the loss and the validation score. Use it in a `with` block."""

    def __init__(self, folder: PathLike) -> None:
        with from_extra("tensorboard"):
            importlib.import_module("tensorboard")
        self.folder = folder
        self._writer: SummaryWriter | None = None

    def __call__(self, state: Progress) -> None:
        from torch.utils.tensorboard.writer import SummaryWriter

        try:
            # The purge hides what a replaced run logged, and what a resumed one logged after its checkpoint.
            self._writer = self._writer or SummaryWriter(self.folder, purge_step=state.epoch, flush_secs=10)
        except OSError as error:
            raise HedgerowError(f"Cannot write {self.folder}: {error.strerror or error}.") from error
        self._writer.add_scalar("train/loss", state.loss, state.epoch)
        if state.score is not None:
            self._writer.add_scalar(f"valid/{state.metric}", state.score, state.epoch)

    def __enter__(self) -> TensorBoard:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer:
            self._writer.close()
