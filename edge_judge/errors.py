"""The failures that edge-judge explains. Each message names the cause and the remedy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_judge.protocol import Reason


class EdgeJudgeError(Exception):
    exit_status = 1


class UsageError(EdgeJudgeError):
    """The caller's mistake: an argument, a config or an input file."""

    exit_status = 2


class BundleError(UsageError):
    """A bundle is missing, damaged, or not made for this use."""


class RequestError(UsageError):
    """A request was refused. `code` is what the wire carries."""

    def __init__(self, message: str, code: str = "bad_request") -> None:
        super().__init__(message)
        self.code = code


class ModelError(EdgeJudgeError):
    """A backend failed, or gave output that cannot be trusted."""


class DaemonUnreachableError(EdgeJudgeError):
    """No reply came, and the operation has no fallback."""


class DeclinedError(Exception):
    """A model will not answer this request, so the fallback does."""

    def __init__(self, reason: "Reason") -> None:
        super().__init__(reason)
        self.reason = reason
