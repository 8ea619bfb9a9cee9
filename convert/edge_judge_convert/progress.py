"""Tell the user how far a conversion is: bars on a terminal, plain lines in a log."""

from collections.abc import Iterable
from typing import TypeVar

import rich.console
import rich.progress

T = TypeVar("T")

_console = rich.console.Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def say(text: str) -> None:
    _console.print(text)


def track(items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    if _console.is_terminal:
        return rich.progress.track(items, f"{title:<44}", total, console=_console)
    say(title)
    return items
