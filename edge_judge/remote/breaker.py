"""Stop calling a service that keeps failing, and try it with one call now and then."""


class Breaker:
    def __init__(self, most_failures: int, pause_s: float) -> None:
        self._most_failures, self._pause_s = most_failures, pause_s
        self._failures, self._probe_at = 0, 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= self._most_failures

    def admits(self, now: float) -> bool:
        if not self.is_open:
            return True
        if due := now >= self._probe_at:
            self._probe_at = now + self._pause_s
        return due

    def record(self, worked: bool, now: float) -> None:
        self._failures = 0 if worked else self._failures + 1
        self._probe_at = now + self._pause_s
