"""Making the C library reuse freed memory.

By default glibc returns a batch's activations to the system, and the next batch faults them in.
That can take as long as the arithmetic.
"""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_REUSED, MOST_KEPT = 32 << 20, 400 << 20  # bytes; the first is glibc's limit
KEPT_BYTES = 31 << 20  # with its header, such a block is still within that limit


def keep_freed_memory() -> None:
    """This sets the whole process's allocator, so only our programs do it, unless the user has."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED):
            mallopt(M_TRIM_THRESHOLD, MOST_KEPT)


@cache
def free_a_large_block() -> None:
    """From then on glibc reuses smaller blocks, and keeps twice its size. No setting changes."""
    bytes(KEPT_BYTES)
