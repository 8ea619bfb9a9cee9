"""A backend runs passes through the network. Each is imported only when it is chosen."""

from collections.abc import Callable, Sequence
from typing import Protocol

from edge_judge.manifest import Pass
from edge_judge.models.tables import Array


class Backend(Protocol):
    def run(self, passes: Sequence[Pass]) -> list[Array]:
        """Per pass, one row for each marker (Laya) or for each token (the others)."""
