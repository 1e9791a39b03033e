"""Opening a text file, which is in UTF-8 or in the encoding that the user named."""

import gzip
from pathlib import Path
from typing import Any

from hedgerow import HedgerowError

MAX_LINE_BYTES = 16 * 2**20
_BLOCK_BYTES = 2**20
# UTF-16 without its mark can be valid UTF-8, but its zero bytes score above this.
_MESS_OF_UTF16 = 3.5


def open_file(path: Path, mode: str, **options: Any) -> Any:
    """`open`, which also unpacks a .gz file."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        return opener(path, mode, **options)
    except LookupError as error:
        name = options["encoding"]
        raise HedgerowError(f"--encoding {name!r} is unknown. Try utf-8, cp1252 or utf-16.") from error


def encoding_of(path: Path, named: str | None) -> str | None:
    """The named encoding, or None for UTF-8. One name serves several files, and some of them may be UTF-8."""
    if named is None:
        return None
    from charset_normalizer import from_bytes

    open_file(path, "rt", encoding=named).close()  # An unknown name is a mistake, whatever the file holds.
    # Its scores for how natural a text looks misjudge tables of ids, so it scores two bytes and only decodes the rest.
    is_utf8 = from_bytes(
        _sample(path),
        cp_isolation=["utf_8"],
        steps=1,
        chunk_size=2,
        threshold=_MESS_OF_UTF16,
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    return None if is_utf8 else named


def _sample(path: Path) -> bytes:
    """The start of the file, and the first lines beyond it that are not plain ASCII if the start is."""
    with open_file(path, "rb") as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES), b"")
        start: bytes = next(blocks, b"")
        if not start.isascii():
            return start
        return start + next((block for block in blocks if not block.isascii()), b"")
