"""When two values of an argument count as one."""

import unicodedata
from typing import Any


def same_value(one: Any, other: Any) -> bool:
    """Text may differ in case and spacing. True is not 1."""
    if isinstance(one, str) and isinstance(other, str):
        return _folded(one) == _folded(other)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_value, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _folded(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).casefold().split()
