"""Ids that a side table or a feature array spells otherwise than the memberships do, such as 7.0 for 7."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import respellings

from .raw import quoted


def respelled(ids: Any, known: Any, source: str) -> tuple[Any, list[str]]:
    """Some Arrow texts in the spelling of the `known` ones, and notes on what was matched."""
    unknown, unmatched = _not_in(ids, known), _not_in(known, ids)
    # All the ids become Python strings only if the few that are left over look alike.
    if not len(unknown) or not len(unmatched) or not any(respellings(unknown.to_pylist(), unmatched.to_pylist())):
        return ids, []
    texts = ids.to_pylist()
    matched, doubtful = respellings(texts, known.to_pylist())
    notes = []
    if matched:
        ids = pa.array([matched.get(text, text) for text in texts], ids.type)
        notes.append(f"Matched {len(matched):,} ids of {source} to the memberships' spelling, {_example(matched)}.")
    if doubtful:
        notes.append(
            f"Did not match {len(doubtful):,} ids of {source} that only look like the memberships', "
            f"{_example(doubtful)}. If they are the same, write them the same."
        )
    return ids, notes


def _not_in(texts: Any, others: Any) -> Any:
    return texts.filter(pc.invert(pc.is_in(texts, others)))


def _example(pairs: dict[str, str]) -> str:
    text, known = next(iter(pairs.items()))
    return f"such as {quoted(text)} for {quoted(known)}"
