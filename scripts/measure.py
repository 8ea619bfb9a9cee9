"""Run a command, then print its wall time and the peak resident memory of all its processes.

python scripts/measure.py edge-judge convert stand-in -o bundle
"""

import contextlib
import sys
import time

import psutil


def main() -> int:
    started, peak = time.monotonic(), 0
    command = psutil.Popen(sys.argv[1:])
    while command.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        time.sleep(0.2)
    print(f"{time.monotonic() - started:.0f} s, peak {peak / 1e9:.2f} GB", file=sys.stderr)
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
