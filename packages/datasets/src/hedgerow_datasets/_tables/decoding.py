"""Opening a text file, which is in Unicode or in the encoding that the user named."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from charset_normalizer import from_bytes

from hedgerow import HedgerowError

MAX_LINE_BYTES = 16 * 2**20
MAX_GZIP_RATIO = 500
ENCODING_ADVICE = "If the file is a text table, name its encoding, such as --encoding cp1252."
_BLOCK_BYTES = 2**20
# UTF-16 without its mark can be valid UTF-8, but its zero bytes score above this. No table of ids does.
_MESS_OF_UTF16 = 3


@contextmanager
def open_text(path: Path, named: str | None, errors: str = "strict") -> Iterator[TextIO]:
    """One named encoding serves several files, so it holds only for those that are not plainly Unicode."""
    try:
        _open(path, "rt", encoding=named).close()  # An unknown name is a mistake, whatever the file holds.
    except LookupError as error:
        raise HedgerowError(f"--encoding {named!r} is unknown. Try utf-8, cp1252 or utf-16.") from error
    try:
        unicode = from_bytes(
            _sample(path, named),
            cp_isolation=["utf_8", "utf_16", "utf_32"],
            steps=1,
            threshold=_MESS_OF_UTF16,
            preemptive_behaviour=False,
            enable_fallback=False,
        ).best()
        with _open(path, "rt", encoding=unicode.encoding if unicode else named or "UTF-8", errors=errors) as text:
            yield text
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise HedgerowError(f"{path} is cut short or is not a gzip file. Fetch or export it again.") from error
    except UnicodeError as error:
        raise HedgerowError(f"{path} is not {named or 'UTF-8'} text. {ENCODING_ADVICE}") from error


def blocks_of(text: TextIO, path: Path) -> Iterator[str]:
    """Whole lines, many at a time. Files that were joined end to end have a byte-order mark at each start."""
    budget = MAX_GZIP_RATIO * path.stat().st_size + 2 * MAX_LINE_BYTES
    while block := text.read(_BLOCK_BYTES):
        rest = text.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise HedgerowError(f"{path} has a line over the limit of {MAX_LINE_BYTES >> 20} MiB. Split it.")
        budget -= len(block) + len(rest)
        if budget < 0:
            raise HedgerowError(f"{path} grows over {MAX_GZIP_RATIO} times when unpacked. Unpack it yourself.")
        yield (block + rest).removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _open(path: Path, mode: str, **options: Any) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def _sample(path: Path, named: str | None) -> bytes:
    """The start of the file, and the first lines that are not plain ASCII if they decide on a `named` encoding."""
    with _open(path, "rb") as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES), b"")
        sample: bytes = next(blocks, b"")
        if named and sample.isascii():
            sample += next((block for block in blocks if not block.isascii()), b"")
    # In UTF-16 and UTF-32, zero bytes complete the line end at which it was cut.
    return sample + bytes(-len(sample) % 4 if len(sample) > _BLOCK_BYTES else 0)
