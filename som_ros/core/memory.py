"""Keeping the allocator and the garbage collector out of a running graph's latency."""

from __future__ import annotations

import gc

_SCRATCH = 16 << 20  # bytes


def settle_memory() -> None:
    """For a process of our own, once it has loaded what it will keep."""
    # Once glibc has freed one large block, it keeps up to twice as much for reuse (see mallopt(3)).
    # Otherwise every scan's arrays are handed back to the kernel, and faulted in again.
    bytes(_SCRATCH)
    gc.collect()
    gc.freeze()  # A full collection would walk every imported module, which takes longer than a slot.
