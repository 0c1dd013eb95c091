"""Settings of glibc's heap. Elsewhere they do nothing."""

import ctypes
import os
import sys

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Use one heap, which reuses small buffers and returns long arrays at once. It suits only our own process."""
    if _libc and hasattr(_libc, "mallopt"):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        for option, value in {_ARENA_MAX: 1, _MMAP_THRESHOLD: 4 << 20, _TRIM_THRESHOLD: 32 << 20}.items():
            _libc.mallopt(option, value)


def trim() -> None:
    """Return freed memory to the system."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if _libc and hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
