"""What the user asked the converter for."""

from dataclasses import dataclass
from pathlib import Path

from edge_judge.bundle.manifest import MAX_TOKENS, Head, LayaHead, Precision, Target
from edge_judge.errors import UsageError

# A pass pays for its padding, so lengths are closest where most requests are and 300 ms suffices.
_LAYA_LENGTHS = (48, 64, 80, 96, 128, 160, 192, 320, 512)
_POOLED_LENGTHS = (16, 32, 64, 128, 256, 512)


@dataclass(frozen=True)
class Options:
    source: str
    output: Path
    target: Target = "rk3588"
    precision: Precision = "mixed"
    calibration: Path | None = None
    lengths: tuple[int, ...] = ()
    trained: Path | None = None  # arrays that take the place of the source's, from `learn`

    def lengths_for(self, head: Head) -> list[int]:
        laya = isinstance(head, LayaHead)
        least, most = 32 if laya else 8, min(head.max_length, MAX_TOKENS)
        for length in self.lengths:
            if not least <= length <= most:
                raise UsageError(f"--lengths: this model takes {least} to {most}, not {length}.")
        usual = _LAYA_LENGTHS if laya else _POOLED_LENGTHS
        longest = most if laya else min(most, usual[-1])
        return sorted(set(self.lengths)) or [*(n for n in usual if n < longest), longest]
