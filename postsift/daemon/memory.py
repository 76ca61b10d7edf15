"""Keeps glibc's allocator from holding on to memory. Other C libraries have no such settings."""

import ctypes

# From <malloc.h>.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Smaller blocks are used again, which is much quicker than getting fresh pages.
_LARGE_BLOCK = 4_000_000
_libc = ctypes.CDLL(None)


def hoard_less() -> None:
    """Each thread would get an arena of its own, though only one runs Python at a time."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)
        _libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        _libc.mallopt(_M_TRIM_THRESHOLD, _LARGE_BLOCK)


def give_back_free_memory() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
