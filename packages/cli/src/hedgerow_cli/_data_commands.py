"""Commands that read, convert and describe data."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import hedgerow

from ._options import AsJson, Data, Force, Keywords, Verbatim, as_source, reads_data
from ._terminal import in_words, print_json, print_rows, say

commands = typer.Typer()

_Out = Annotated[Path, typer.Option(metavar="FILE", help="The file to write. Its ending names the format.")]
_MOST_CLASSES = 12


@commands.command("export", help="Write data as HIF (.json), CSV or Parquet.")
@commands.command("import", help="Read a table or another format, and save it as a store (.h5).")
@reads_data
def convert(data: Data, out: _Out, force: Force = False, verbatim: Verbatim = False, *, data_options: Keywords) -> None:
    """Read data in one format and write it in another. `import` and `export` differ only in their help."""
    hedgerow.refuse_to_overwrite(out, force)
    store = load_with_notes(data, data_options)
    hedgerow.save(store, out, force=force, verbatim=verbatim)
    say(f"Wrote {out}: {', '.join(f'{store.count(level):,} {level}s' for level in hedgerow.LEVELS)}.")


@commands.command()
@reads_data
def info(data: Data, as_json: AsJson = False, *, data_options: Keywords) -> None:
    """Show counts, distributions, labels and splits."""
    facts = hedgerow.describe(as_source(data), **data_options)
    if as_json:
        print_json(facts)
    else:
        print_rows(_rows(facts))


def load_with_notes(data: list[str], data_options: Keywords) -> hedgerow.IncidenceStore:
    """Load data, and tell the user how it was read."""
    store = hedgerow.load(as_source(data), **data_options)
    for note in store.metadata.get("notes", ()):
        say(note)
    return store


def _rows(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, fact in facts.items():
        if key == "labels":
            for level, labels in fact.items():
                yield from _label_rows(level, labels)
        elif key in ("features", "columns"):
            yield from ((f"{level} {key}", in_words(value)) for level, value in fact.items())
        elif key == "notes":
            yield from (("note", note) for note in fact)
        elif fact not in (None, {}):
            yield key.replace("_", " "), in_words(fact)


def _label_rows(level: str, labels: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    classes = labels["classes"]
    commonest = [f"{name} ({count:,})" for name, count in itertools.islice(classes.items(), _MOST_CLASSES)]
    rest = [f"and {len(classes) - _MOST_CLASSES:,} more"] if len(classes) > _MOST_CLASSES else []
    yield f"{level} labels", f"{labels['name']}: {len(classes):,} classes, {labels['unlabelled']:,} unlabelled"
    yield f"{level} classes", in_words([*commonest, *rest])
    if labels["split"]:
        yield f"{level} split", in_words(labels["split"])
