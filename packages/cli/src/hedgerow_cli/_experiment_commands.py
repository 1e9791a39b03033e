"""Commands that train many times, and the report on one run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from typing import Annotated, Literal

import typer

import hedgerow

from ._data_commands import load_with_notes
from ._options import (
    Config,
    Data,
    Device,
    Force,
    Keywords,
    RunPath,
    Settings,
    assignments,
    overrides_settings,
    reads_data,
)
from ._terminal import in_words, print_lines, print_rows, say

commands = typer.Typer()

_Folder = Annotated[Path, typer.Option(metavar="FOLDER", help="Where to keep the results, or to take them up again.")]


@commands.command()
@reads_data
@overrides_settings("model", "preset", "exchanger", "task", "seed", "epochs", "split", "time", "refresh")
def tune(
    data: Data,
    out: _Folder,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="The budget in all. Without it and --trials, 30.")
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="The most trials in all.")] = None,
    search: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUES", help="In place of the model's space: 1..10, '1e-4..1e-2 log' or a,b,c. Repeatable."
        ),
    ] = None,
    storage: Annotated[
        str | None, typer.Option(metavar="URL", help="An Optuna database for the study, in place of --out.")
    ] = None,
    study: Annotated[str | None, typer.Option(metavar="NAME", help="Its name there. By default, hedgerow.")] = None,
    *,
    overrides: Keywords,
    device: Device = None,
    config: Config = None,
    settings: Settings = None,
    force: Force = False,
    data_options: Keywords,
) -> None:
    """Search for better settings on validation, and write them as a config file.

    The same command again carries on a stopped search, or joins a running one as another worker.
    """
    space, given = assignments("--search", search), assignments("--set", settings)
    store = load_with_notes(data, data_options)
    with _resumable() as on_epoch:
        found = hedgerow.tune(
            store,
            out=out,
            minutes=minutes,
            trials=trials,
            space=space,
            storage=storage,
            study=study,
            force=force,
            config=config,
            settings=given,
            on_epoch=on_epoch,
            device=device,
            **overrides,
        )
    start = "" if found.starting_score is None else f", from {in_words(found.starting_score)}"
    print_rows(
        [
            ("trials", ", ".join(f"{count} {how}" for how, count in found.trials["outcome"].value_counts().items())),
            (f"valid {found.metric}", in_words(found.score) + start),
            ("best", in_words(found.values) or "the starting settings"),
        ]
    )
    if found.scores:
        print_lines([f"best trial: valid {found.scores.in_words(found.metric)}"])
    options = ", with the same data options" if any(value is not None for value in data_options.values()) else ""
    say(f"Train it{options}: hedgerow train {' '.join(map(quote, data))} --config {quote(str(found.config))}")


@commands.command()
@reads_data
@overrides_settings("preset", "task", "epochs", "split", "time", "refresh")
def compare(
    data: Data,
    models: Annotated[
        list[str],
        typer.Option("--model", "--models", metavar="NAMES", help="Models or .toml files, with commas. Repeatable."),
    ],
    out: _Folder,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="Run each model with the seeds 0 to N - 1.")] = 5,
    *,
    overrides: Keywords,
    device: Device = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="For every model, or as MODEL:KEY=VALUE for one. Repeatable."),
    ] = None,
    force: Force = False,
    data_options: Keywords,
) -> None:
    """Train several models on the same splits, beside the majority class and mlp.

    It writes Markdown, CSV and LaTeX. The same command again does only the runs that are left.
    """
    names = [name.strip() for listed in models for name in listed.split(",") if name.strip()]
    given = assignments("--set", settings)
    store = load_with_notes(data, data_options)
    with _resumable() as on_epoch:
        comparison = hedgerow.compare(
            store,
            names,
            out=out,
            seeds=seeds,
            force=force,
            settings=given,
            on_epoch=on_epoch,
            device=device,
            **overrides,
        )
    print_lines(comparison.markdown().splitlines())
    say(f"Wrote comparison.md, comparison.csv, comparison.tex and runs.csv in {out}.")


@commands.command()
@overrides_settings("epochs")
def reproduce(
    tables: Annotated[
        list[str],
        typer.Argument(
            metavar="TABLE...",
            help="nodes, incidences, hyperchains, hyperchains-cost, virtual-incidences, sensitivity, hypergt-ablation",
        ),
    ],
    out: _Folder,
    models: Annotated[list[str] | None, typer.Option("--model", metavar="NAMES", help="Run these alone.")] = None,
    datasets: Annotated[list[str] | None, typer.Option("--dataset", metavar="NAMES", help="On these alone.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUES", help="Run these cells alone, as in length=1,2,3.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Runs in each cell. By default, the paper's number.")
    ] = None,
    *,
    overrides: Keywords,
    device: Device = None,
    settings: Settings = None,
    force: Annotated[
        bool, typer.Option("--force", help="Discard the cells' earlier runs, and files in the way.")
    ] = False,
) -> None:
    """Run the papers' experiments, and print the published figures beside ours.

    It writes Markdown, CSV, LaTeX and plots. The same command again does only the runs that are left.
    """
    with _resumable() as on_epoch:
        found = hedgerow.reproduce(
            tables,
            out=out,
            models=models or (),
            datasets=datasets or (),
            only=assignments("--only", only),
            seeds=seeds,
            force=force,
            settings=assignments("--set", settings),
            on_epoch=on_epoch,
            device=device,
            **overrides,
        )
    print_lines("\n".join(table.markdown() for table in found.values()).splitlines())
    say(f"Wrote the whole of each table in {out}.")


@commands.command()
def report(
    run: RunPath,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, report.html in the run.")] = None,
    hyperedge: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="The one to draw. Repeat it for a key of several columns.")
    ] = None,
    part: Annotated[Literal["test", "valid"] | None, typer.Option(help="The items to score. By default, test.")] = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Write one HTML page with a run's scores and figures."""
    page = out or run / "report.html"
    hedgerow.refuse_to_overwrite(page, force)
    hedgerow.report(hedgerow.open_run(run, device=device or "auto"), page, hyperedge=hyperedge, part=part, force=force)
    say(f"Wrote {page}.")


@contextmanager
def _resumable() -> Iterator[Callable[[hedgerow.Progress], None]]:
    from ._progress import showing_progress  # too slow to import for --help

    try:
        with showing_progress() as on_epoch:
            yield on_epoch
    except KeyboardInterrupt:
        say("Stopped. Continue with the same command, without --force.")
        raise
