"""Gives freed memory back to the operating system."""

import ctypes
import platform

import pyarrow as pa


def release_memory() -> None:
    """Have each allocator give back what it holds unused, where the system allows that.

    Arrays, pandas' text and Python's own objects have separate allocators. Each keeps what it has
    freed for itself, so a run's phases would otherwise add up in memory, not take turns.
    """
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
