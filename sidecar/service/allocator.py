"""Keeps glibc from holding on to memory that was freed. With another C library, this does nothing."""

import ctypes
import os
import platform

_ARENA_MAX = -8  # M_ARENA_MAX in malloc.h
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """Call it before any thread starts.

    Or else each thread gets a heap that stays as large as its largest job, and the jobs go round all threads.
    Python's threads take turns anyway, so they hardly wait for a heap that they share.
    """
    if _GLIBC and "MALLOC_ARENA_MAX" not in os.environ:
        _GLIBC.mallopt(_ARENA_MAX, 1)


def release_memory(now: float) -> None:
    """A Job's step. It gives the system the free pages that a burst has left in the middle of the heap."""
    if _GLIBC:
        _GLIBC.malloc_trim(ctypes.c_size_t(0))
