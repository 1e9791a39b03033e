"""Commands that train."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import hedgerow

from ._data_commands import load_with_notes
from ._options import (
    DATA_HELP,
    Config,
    Device,
    Force,
    Keywords,
    RunPath,
    Settings,
    assignments,
    overrides_settings,
    reads_data,
)
from ._terminal import print_lines, say
from ._using_runs import opened

commands = typer.Typer()

Devices = Annotated[int | None, typer.Option(metavar="N", min=1, help="Train on N GPUs, or in N processes on the CPU.")]
Refit = Annotated[bool | None, typer.Option(help="End by learning from the validation and test labels too.")]


@commands.command()
@reads_data
@overrides_settings("model", "preset", "exchanger", "task", "seed", "epochs", "split", "time", "refresh", "batch_size")
def train(
    data: Annotated[list[str] | None, typer.Argument(metavar="DATA", help=DATA_HELP)] = None,
    *,
    overrides: Keywords,
    refit: Refit = None,
    device: Device = None,
    devices: Devices = None,
    config: Config = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run's folder. By default, a new one in runs/.")
    ] = None,
    force: Force = False,
    resume: Annotated[Path | None, typer.Option(metavar="RUN", help="Continue a stopped run.")] = None,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Log the curves in RUN/tensorboard.")] = False,
    data_options: Keywords,
) -> None:
    """Train a model, and save it as a run.

    Settings come from the preset, then --config, then --set, then the options that name one.
    """
    if resume:
        others = data or None, config, settings, out, refit, *overrides.values(), *data_options.values()
        if force or any(value is not None for value in others):
            raise hedgerow.HedgerowError(
                "--resume keeps the run's own data and settings. Give it only --device, --devices or --tensorboard."
            )
        _run_training(partial(hedgerow.resume, resume, device=device, devices=devices), resume, tensorboard)
        return
    if not data:
        raise hedgerow.HedgerowError("Name the DATA to train on, or continue a run with --resume RUN.")

    given = assignments("--set", settings)
    overrides |= {"refit": refit, "device": device, "devices": devices}
    store = load_with_notes(data, data_options)
    with nullcontext(out) if out else _fresh_folder(data[0]) as folder:
        training = partial(hedgerow.train, store, out=folder, force=force, config=config, settings=given, **overrides)
        _run_training(training, folder, tensorboard)


@commands.command()
def update(
    run: RunPath,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The new run's folder.")],
    epochs: Annotated[int | None, typer.Option(metavar="N", help="By default, a small part of the run's own.")] = None,
    lr: Annotated[float | None, typer.Option(metavar="RATE", help="By default, half the run's own.")] = None,
    refit: Refit = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Carry on from a run's weights with what has been appended, as a new run.

    Both runs are scored on the latest labels, which neither has learned from.
    """
    updating = partial(hedgerow.update, opened(run, device), out=out, force=force, epochs=epochs, lr=lr, refit=refit)
    _run_training(updating, out, tensorboard=False)


@contextmanager
def _fresh_folder(data: str) -> Iterator[Path]:
    """Making the folder is what takes its name, so that no two commands take the same. An unused one goes again."""
    stem = re.sub(r"[^\w-]", "-", Path(data).name.split(".")[0]) or "run"
    if hedgerow.is_follower():  # which writes nothing
        yield Path("runs", stem)
        return
    with hedgerow.writing("runs"):
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            folder = Path("runs", f"{stem}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    say(f"Saving the run in {folder}. Choose another folder with --out.")
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


def _run_training(training: Callable[..., hedgerow.Run], folder: Path, tensorboard: bool) -> None:
    """Show the training's progress, and then its scores."""
    from ._progress import showing_progress  # too slow to import for --help

    quoted = shlex.quote(str(folder))
    logs_curves = tensorboard and not hedgerow.is_follower()
    board = hedgerow.TensorBoard(folder / "tensorboard") if logs_curves else nullcontext(lambda state: None)
    try:
        with showing_progress() as show, board as record:

            def on_epoch(state: hedgerow.Progress) -> None:
                show(state)
                record(state)

            run = training(on_epoch=on_epoch)
    except KeyboardInterrupt:
        can_resume = (folder / "run.json").exists()
        say(f"Stopped. Continue with: hedgerow train --resume {quoted}" if can_resume else "Stopped.")
        raise
    for part in filter(run.metrics.get, ("valid", "test")):
        print_lines(f"{part:5}  {line}" for line in run.scores(part).lines())
    print_lines([f"best epoch {run.metrics['best_epoch']} of {run.metrics['epochs']}"])
    if facts := run.metrics.get("update"):
        old, new = facts["old_test"], run.metrics["test"]
        print_lines(f"old to new, on test  {name} {old[name]:.4f} to {new[name]:.4f}" for name in new)
    if facts := run.metrics.get("refit"):
        print_lines(
            [f"then refitted with the {facts['labels']:,} validation and test labels; the scores are from before"]
        )
    say(f"Predict with: hedgerow predict {quoted}")
