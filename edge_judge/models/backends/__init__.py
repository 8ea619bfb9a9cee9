"""A backend runs passes through the network. Each is imported only when it is chosen."""

from collections.abc import Sequence
from typing import Any, Protocol

from edge_judge.bundle.manifest import Pass
from edge_judge.models.tables import Array


class Backend(Protocol):
    @property
    def lengths(self) -> list[int]:
        """The ones in use now, shortest first."""

    def groups(self, passes: Sequence[Pass]) -> list[Sequence[Pass]]:
        """The passes, in the groups that it runs at once."""

    def run(self, passes: Sequence[Pass]) -> list[Array]:
        """Takes a group. Per pass, one row for each marker (Laya) or each token (the others)."""

    def expected_ms(self, tokens: Sequence[int]) -> float:
        """For passes of these sizes, at the speed that was timed at start-up."""

    def limit_lengths(self, limited: bool) -> None:
        """Give up the longer lengths to save memory, or take them back."""

    def check(self) -> None:
        """Called when idle. Raises `ModelError` if the backend is no longer sound."""

    def describe(self) -> dict[str, Any]:
        """For `status`. `pids` are its own processes; `device_mb` is memory outside any RSS."""

    def close(self) -> None:
        """End the processes that it started."""
