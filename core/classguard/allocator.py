"""Tuning the C library's allocator. It affects the whole process, so only our programs do it."""

import ctypes
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_REUSED, MOST_KEPT = 32 << 20, 400 << 20  # bytes; the first is glibc's limit


def keep_freed_memory() -> None:
    """By default glibc returns a batch's activations to the system, and the next faults them in.

    A user's own settings of the allocator are left alone.
    """
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED):
            mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
