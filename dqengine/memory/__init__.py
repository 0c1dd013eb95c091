"""Keeps a run within its memory limit.

The engine makes numpy arrays as if memory had no end. Past the limit's share, `allocator` places them in temporary
files instead. That suits arrays that are read in order; whatever searches one at random first asks whether it `fits`,
and otherwise goes through DuckDB. Arrow's own memory is out of reach, so nothing long is left in it.
"""

from dqengine.memory.budget import Budget, current, explained, fits, for_a_block, for_lookups, limited, portion
from dqengine.memory.machine import available

__all__ = ["Budget", "available", "current", "explained", "fits", "for_a_block", "for_lookups", "limited", "portion"]
