"""Tool-call decisions for factory agents. Importing this loads no numpy or model runtime."""

from typing import TYPE_CHECKING, Any

from edge_judge.errors import DaemonUnreachableError, EdgeJudgeError, RequestError

if TYPE_CHECKING:
    from edge_judge.client.asynchronous import AsyncClient
    from edge_judge.client.blocking import Client
    from edge_judge.protocol import Answers, Receipt, Verdict

__all__ = [
    "Answers",
    "AsyncClient",
    "Client",
    "DaemonUnreachableError",
    "EdgeJudgeError",
    "Receipt",
    "RequestError",
    "Verdict",
]

_MODULES = {
    "Answers": "protocol",
    "AsyncClient": "client.asynchronous",
    "Client": "client.blocking",
    "Receipt": "protocol",
    "Verdict": "protocol",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
