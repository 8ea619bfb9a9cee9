"""What a process needs from the C library: to end in time, to reuse memory, and to shrink."""

import ctypes
import gc
import signal

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_libc = ctypes.CDLL(None)


def die_with_parent() -> None:
    """Holds even for a child that is stopped or stuck in native code."""
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def keep_freed_memory() -> None:
    """Otherwise each large tensor is mapped afresh, and page faults take a tenth of a long pass."""
    _libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    _libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def trim_heap() -> None:
    _libc.malloc_trim(0)


def return_freed_memory() -> None:
    gc.collect()
    trim_heap()
