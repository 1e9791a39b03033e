"""Writing JSON that every parser accepts."""

import json
import re
from typing import Any

_STRING_OR_CONSTANT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|Infinity|NaN')
_VALID = {"Infinity": "1e999", "NaN": "null"}


def to_json(content: Any, ensure_ascii: bool = False) -> str:
    """JSON has no words for infinity and NaN, so they become a number that overflows, and null."""
    text = json.dumps(content, ensure_ascii=ensure_ascii)
    if any(word in text for word in _VALID):
        return _STRING_OR_CONSTANT.sub(lambda match: _VALID.get(match[0], match[0]), text)
    return text
