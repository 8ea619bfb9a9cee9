"""Loaded into the daemon's processes by stress.py: SIGUSR1 makes one leak 100 MB a second."""

import signal
import threading
import time


def leak() -> None:
    lost = []
    while len(lost) < 200:
        lost.append(b"x" * (10 << 20))
        time.sleep(0.1)
    time.sleep(60)


signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=leak, daemon=True).start())
