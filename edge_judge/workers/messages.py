"""What the front process and a worker say to each other. Deadlines are on the monotonic clock."""

from typing import Any, Literal

from msgspec import Struct

from edge_judge.judge.proposal import Proposal
from edge_judge.protocol import Answers, Reason

BackendName = Literal["npu", "sim"]


class Start(Struct, tag=True):
    folder: str
    backend: BackendName
    device_budget_mb: float
    state_dir: str | None
    check_every_s: float
    npu_latency: bool = False
    faults: str | None = None


class Recall(Struct):
    """Look for a reworded snapshot in these scopes, and send back the query's vector."""

    scopes: list[str]
    max_age_days: float


class Judge(Struct, tag=True):
    frame: bytes
    deadline: float
    default_tools: bytes | None  # for a request that names none
    earlier: Proposal | None = None  # another model's doubtful proposal
    recall: Recall | None = None


class SystemOne(Struct, tag=True):
    frame: bytes
    deadline: float


class Tend(Struct, tag=True):
    """Sent when idle. It also proves that the worker is alive."""

    warm_tools: bytes | None = None
    drop_caches: bool = False
    limit_lengths: bool = False


Job = Start | Judge | SystemOne | Tend


class Working(Struct, tag=True):
    """Not the reply: how long it will be."""

    expected_ms: float


class State(Struct, tag=True):
    expected_ms: dict[int, float]  # by length in use
    slowdown: float
    busy_s: float  # in the model itself, since this worker started
    warming: int
    backend: dict[str, Any]


class Proposed(Struct, tag=True):
    proposal: Proposal
    vector: bytes = b""


class Answered(Struct, tag=True):
    answers: Answers


class Declined(Struct, tag=True):
    reason: Reason


class Refused(Struct, tag=True):
    code: str
    message: str


class Failed(Struct, tag=True):
    """The worker's last word."""

    message: str
    callers_mistake: bool = False


Reply = Working | State | Proposed | Answered | Declined | Refused | Failed
