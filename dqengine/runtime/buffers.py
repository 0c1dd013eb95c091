"""Working buffers that are used again, since the system is slow to hand out new memory."""

import math
import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dqengine.runtime import memory

_SMALL = 1 << 17  # every allocator keeps such buffers by itself


class Buffers:
    """An array's memory comes back here when the last view of it has gone. Any thread may ask for one."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[NDArray[np.uint8]]] = defaultdict(list)

    def empty(self, shape: tuple[int, ...], kind: DTypeLike) -> NDArray[Any]:
        count = math.prod(shape)
        if (size := count * np.dtype(kind).itemsize) <= _SMALL:
            return np.empty(shape, kind)
        step = 1 << size.bit_length() - 3  # sizes are rounded up by at most a quarter, so that few kinds are kept
        free = self._free[size := size + -size % step]
        try:
            buffer = free.pop()
        except IndexError:
            with memory.for_a_block():
                buffer = np.empty(size, np.uint8)
        lent = np.frombuffer(buffer.data, kind, count)  # its views refer to it, because its own base is no array
        weakref.finalize(lent, free.append, buffer).atexit = False
        return lent.reshape(shape)
