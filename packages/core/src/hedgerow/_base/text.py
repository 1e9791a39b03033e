"""Users' text and sizes, for messages, tables and figures."""


def one_line(text: object) -> str:
    """The text with line breaks, controls and marks of direction spelled out, as in `\\n`."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))


def in_bytes(size: float) -> str:
    """A size in the unit that suits it."""
    for unit, power in (("GB", 30), ("MB", 20), ("kB", 10)):
        if size >= 2**power:
            return f"{size / 2**power:,.1f} {unit}"
    return f"{size:,.0f} bytes"


def in_digits(score: float | None) -> str:
    """A score with four decimals, or with an exponent if it is very large or small."""
    if score is None:
        return "undefined"
    return f"{score:,.4f}" if score == 0 or 1e-3 <= abs(score) < 1e9 else f"{score:.3g}"
