"""Users' text in tables and figures."""


def one_line(text: object) -> str:
    """The text with line breaks, controls and marks of direction spelled out, as in `\\n`."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))
