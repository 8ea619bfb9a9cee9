"""Two things that a process needs from the C library: to end in time, and to shrink."""

import ctypes
import gc
import signal

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """Holds even for a child that is stopped or stuck in native code."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def return_freed_memory() -> None:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
