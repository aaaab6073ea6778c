"""Allocator settings that keep freed memory for the next batch."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def disable_heap_trimming() -> None:
    """Stop glibc from returning large freed blocks to the kernel.

    Otherwise every batch on a CPU page-faults its activations in again.
    """
    if platform.libc_ver()[0] == 'glibc':
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
