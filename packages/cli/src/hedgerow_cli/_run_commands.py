"""Commands that use a finished run."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

import hedgerow

from ._options import AsJson, Data, Device, Force, Keywords, RunPath, Verbatim, as_source, reads_data
from ._terminal import print_json, print_lines, say
from ._using_runs import KnownHyperedges, Memory, NewData, Out, opened, write_table

commands = typer.Typer()


@commands.command()
@reads_data
def predict(
    run: RunPath,
    data: NewData = None,
    out: Out = None,
    top_k: Annotated[int, typer.Option(metavar="K", min=1, help="Give the K likeliest classes.")] = 1,
    all_probabilities: Annotated[bool, typer.Option("--all-probabilities", help="Add a column per class.")] = False,
    unlabelled_only: Annotated[bool, typer.Option("--unlabelled-only", help="Leave out labelled rows.")] = False,
    consistent: Annotated[
        bool, typer.Option("--consistent", help="Keep the run's counts per hyperedge, and known labels.")
    ] = False,
    known_hyperedges: KnownHyperedges = None,
    verbatim: Verbatim = False,
    device: Device = None,
    memory_gb: Memory = None,
    force: Force = False,
    *,
    data_options: Keywords,
) -> None:
    """Predict a label for each row, under the data's own ids."""
    if out:
        hedgerow.refuse_to_overwrite(out, force)
    predictions = opened(run, device, memory_gb).predict_in_chunks(
        as_source(data),
        top_k=top_k,
        all_probabilities=all_probabilities,
        unlabelled_only=unlabelled_only,
        consistent=consistent,
        known_hyperedges=known_hyperedges,
        **data_options,
    )
    write_table(predictions, out, force, verbatim)


@commands.command()
@reads_data
def evaluate(
    run: RunPath,
    data: Data,
    as_json: AsJson = False,
    known_hyperedges: KnownHyperedges = None,
    device: Device = None,
    memory_gb: Memory = None,
    *,
    data_options: Keywords,
) -> None:
    """Score a run on other labelled data."""
    scores = opened(run, device, memory_gb).evaluate(as_source(data), known_hyperedges=known_hyperedges, **data_options)
    if as_json:
        print_json(scores | scores.details())
    else:
        print_lines(scores.lines())


@commands.command()
@reads_data
def embed(
    run: RunPath,
    data: NewData = None,
    out: Out = None,
    level: Annotated[
        Literal["node", "hyperedge", "incidence"] | None, typer.Option(help="By default, the labelled level.")
    ] = None,
    known_hyperedges: KnownHyperedges = None,
    verbatim: Verbatim = False,
    device: Device = None,
    memory_gb: Memory = None,
    force: Force = False,
    *,
    data_options: Keywords,
) -> None:
    """Write a vector for each node, hyperedge or incidence."""
    if out:
        hedgerow.refuse_to_overwrite(out, force)
    vectors = opened(run, device, memory_gb).embed_in_chunks(
        as_source(data), level=level, known_hyperedges=known_hyperedges, **data_options
    )
    write_table(vectors, out, force, verbatim)


@commands.command()
@reads_data
def append(run: RunPath, data: Data, known_hyperedges: KnownHyperedges = None, *, data_options: Keywords) -> None:
    """Add rows and labels to a run's history, without retraining."""
    added = opened(run, "cpu").append(as_source(data), known_hyperedges=known_hyperedges, **data_options)
    say(f"Added to {run}: {', '.join(f'{count:,} {what}' for what, count in added.items())}.")
