"""Going through a long array a stretch at a time, so that no temporary is as long as it is."""

from collections.abc import Iterator

ROWS_PER_CHUNK = 2**20


def chunks(count: int, size: int | None = None) -> Iterator[slice]:
    """Consecutive slices that cover `count` rows. There is always one, even if it is empty."""
    size = size or ROWS_PER_CHUNK
    return (slice(start, min(start + size, count)) for start in range(0, max(count, 1), size))
