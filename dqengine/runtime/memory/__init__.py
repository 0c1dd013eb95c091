"""Keeps a run within its memory limit.

The engine makes numpy arrays without regard to the limit. A run that may outgrow its limit installs `allocator`, which
puts arrays in temporary files once the heap is full. That suits arrays that are read in order. Code that searches an
array at random first asks whether it `fits`, and takes a share of the keys at a time if not. We cannot move Arrow's
memory, so it holds little.
"""

from dqengine.runtime.memory.budget import (
    Budget,
    current,
    expect,
    explained,
    fits,
    for_a_block,
    for_lookups,
    likely_need,
    limited,
    portion,
)
from dqengine.runtime.memory.machine import available

__all__ = [
    "Budget", "available", "current", "expect", "explained", "fits", "for_a_block", "for_lookups", "likely_need",
    "limited", "portion",
]  # fmt: skip
