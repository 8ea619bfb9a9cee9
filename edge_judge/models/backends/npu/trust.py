"""What this board has shown that it can run, remembered across restarts."""

import contextlib
import hashlib
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge_judge.bundle import MANIFEST_HASH, Bundle
from edge_judge.system.files import write_durably

RUNTIME = Path("/usr/lib/librknnrt.so")
_STRIKES, _STRIKES_WITHIN_S = 3, 3600
# With nothing left to lose, a board that ran no graph at all is given another chance.
_RETRY_AFTER_S = 3600


class Rung(NamedTuple):
    mixed: bool
    three_cores: bool

    def __str__(self) -> str:
        precision = "mixed" if self.mixed else "fp16"
        return f"{precision} on {'three cores' if self.three_cores else 'core 0'}"


LADDER = (Rung(True, True), Rung(False, True), Rung(True, False), Rung(False, False))


class Record(msgspec.Struct):
    format: int = 1
    failed: dict[str, str] = {}  # why, by rung
    failed_at: float = 0.0
    too_long: int | None = None  # the shortest length that failed on the last rung
    strikes: list[float] = []
    timings_ms: dict[str, float] = {}  # by graph file


class Trust:
    """A new bundle, runtime or kernel starts afresh."""

    def __init__(self, bundle: Bundle, state_dir: Path | None) -> None:
        runtime = RUNTIME.stat() if RUNTIME.exists() else None
        setup = (os.uname().release, runtime and (runtime.st_size, runtime.st_mtime))
        key = hashlib.sha256((bundle.folder / MANIFEST_HASH).read_bytes() + repr(setup).encode())
        self._path = state_dir and state_dir / f"npu-{key.hexdigest()[:16]}.json"
        self._ladder = [r for r in LADDER if bundle.manifest.precision == "mixed" or not r.mixed]
        self.record = Record()
        # A lost record costs only a repeat of the checks.
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if self._path:
                self.record = msgspec.json.decode(self._path.read_bytes(), type=Record)
        if not self.rungs and not 0 <= time.time() - self.record.failed_at < _RETRY_AFTER_S:
            self.record = Record()

    @property
    def rungs(self) -> list[Rung]:
        return [rung for rung in self._ladder if str(rung) not in self.record.failed]

    def step_down(self, rung: Rung, why: str) -> None:
        self.record.failed[str(rung)] = why
        self.record.failed_at, self.record.strikes = time.time(), []
        self.save()

    def strike(self, rung: Rung, why: str) -> None:
        """A fault in service may be chance, where a wrong known answer cannot be."""
        now, record = time.time(), self.record
        record.strikes = [at for at in record.strikes if 0 <= now - at < _STRIKES_WITHIN_S] + [now]
        if len(record.strikes) >= _STRIKES:
            self.step_down(rung, f"{why} ({_STRIKES} faults within an hour)")
        self.save()

    def save(self) -> None:
        # A full or read-only disk must not stop the model.
        with contextlib.suppress(OSError):
            if self._path:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                write_durably(self._path, msgspec.json.encode(self.record))
