"""The daemons that a client may ask, and which to ask next. Both clients follow these rules."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import zmq

from edge_judge.client.calls import Call, read_header
from edge_judge.errors import UsageError
from edge_judge.system.credentials import curve_key, read_secret

Endpoints = str | Sequence[str]
ServerKeys = str | Mapping[str, str] | None

_CONNECTING_S = 0.02  # for the preferred box to connect, before another is tried
_SHUNNED_S = 5.0
_TRACES = 10_000


class Boxes:
    def __init__(
        self, endpoints: Endpoints, server_key: ServerKeys, client_key: str | None
    ) -> None:
        self.endpoints = [endpoints] if isinstance(endpoints, str) else list(endpoints)
        if not self.endpoints:
            raise UsageError("a client needs at least one endpoint.")
        self._server_key, self._client_key = server_key, client_key
        self.shunned_until = [0.0] * len(self.endpoints)
        self.judged_by: dict[str, int] = {}
        self.connected_at = 0.0

    def connect(self, context: zmq.Context[Any]) -> list[Any]:
        sockets: list[Any] = []
        try:
            for endpoint in self.endpoints:
                sockets.append(socket := context.socket(zmq.DEALER))
                self._connect(socket, endpoint)
        except UsageError:
            for socket in sockets:
                socket.close()
            raise
        self.connected_at = time.monotonic() + _CONNECTING_S
        return sockets

    def _connect(self, socket: Any, endpoint: str) -> None:
        socket.linger = 0
        socket.immediate = 1  # nothing waits in a queue to reach a later daemon, stale
        socket.reconnect_ivl = 20
        if endpoint.startswith("tcp://"):
            socket.ipv6 = "[" in endpoint
            # A box that loses power closes no connection.
            socket.heartbeat_ivl, socket.heartbeat_timeout = 1000, 3000
            self._secure(socket, endpoint)
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise UsageError(
                f"{endpoint} is not an endpoint ({error.strerror}). Write ipc:///path/to/socket."
            ) from None

    def _secure(self, socket: Any, endpoint: str) -> None:
        given = self._server_key or read_secret("EDGE_JUDGE_SERVER_KEY")
        server = given.get(endpoint) if isinstance(given, Mapping) else given
        secret = self._client_key or read_secret("EDGE_JUDGE_CLIENT_KEY")
        if bool(server) != bool(secret):
            raise UsageError(f"CURVE to {endpoint} needs both `server_key` and `client_key`.")
        if server and secret:
            socket.curve_serverkey = curve_key(server, "`server_key`")
            socket.curve_secretkey = own = curve_key(secret, "`client_key`")
            socket.curve_publickey = zmq.curve_public(own)


class Exchange:
    """One call's way through the boxes. Judging changes nothing, so when a box is silent for its
    share of the time, or falls back, the next is asked as well, and the first real answer wins."""

    def __init__(self, boxes: Boxes, call: Call[Any]) -> None:
        self._boxes, self.call = boxes, call
        self._untried, self._silent = [0], list[int]()
        self._ask_at = self._share_s = 0.0
        self.reply: bytes | None = None
        self._final = False
        if (count := len(boxes.endpoints)) > 1:
            now = time.monotonic()
            self._untried = sorted(range(count), key=lambda box: boxes.shunned_until[box] > now)
            self._share_s = call.left_ms() / 1000 / (count + 0.5)
            if (judge := boxes.judged_by.get(call.about or "")) is not None:
                self._untried = [judge]

    def to_ask(self) -> list[int]:
        """The first of these that is connected should be asked now."""
        if not self._untried or (now := time.monotonic()) < self._ask_at:
            return []
        return self._untried[:1] if now < self._boxes.connected_at else self._untried

    def asked(self, box: int) -> None:
        self._untried = (
            [] if self.call.about else [other for other in self._untried if other != box]
        )
        self._silent.append(box)
        self._ask_at = time.monotonic() + self._share_s

    def heard(self, box: int, reply: bytes) -> None:
        header = read_header(reply)
        if header.id != self.call.id or box not in self._silent or self._final:
            return  # a late reply to a call that was given up
        passed_over, self._ask_at = self._silent[: self._silent.index(box)], 0.0
        self._silent.remove(box)
        self._final = header.source != "fallback"
        if self._final or self.reply is None:
            self.reply = reply
            self._note(header.trace_id, box)
        if self._final:
            self._untried = []
            for other in passed_over:
                self._boxes.shunned_until[other] = time.monotonic() + _SHUNNED_S

    def wait_ms(self) -> float:
        """After any box that could be asked was: how long to listen, or 0 if the call is over."""
        if self._final or (self.reply and not self._silent):
            return 0.0
        left, now = self.call.left_ms(), time.monotonic()
        turns = [
            at for at in (self._ask_at, self._boxes.connected_at) if self._untried and at > now
        ]
        return min(left, (min(turns) - now) * 1000 + 1) if turns else left

    def _note(self, trace_id: str | None, box: int) -> None:
        """Feedback must reach the box that judged."""
        judged_by = self._boxes.judged_by
        if trace_id and len(self._boxes.endpoints) > 1:
            judged_by.pop(trace_id, None)
            judged_by[trace_id] = box
            if len(judged_by) > 2 * _TRACES:
                self._boxes.judged_by = dict(list(judged_by.items())[_TRACES:])
