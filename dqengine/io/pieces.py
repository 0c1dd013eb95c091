"""Writes a file whose pieces have known sizes. The thread that makes a piece also writes it, at its own place."""

import ctypes
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from dqengine.runtime import parallel
from dqengine.table.arrays import Array

_WORTH_RESERVING = 1 << 20


class Piece(NamedTuple):
    size: int
    make: Callable[[], Array]

    @classmethod
    def held(cls, data: Array) -> "Piece":
        return cls(len(data), lambda: data)


def write(pieces: Sequence[Piece], out: BinaryIO) -> Iterator[None]:
    """Fill a new file with the pieces. Yields once for each, so that the caller can show progress."""
    *offsets, size = 0, *itertools.accumulate(piece.size for piece in pieces)
    _reserve(out, size)
    turn = threading.Lock()

    def put(piece: Piece, offset: int) -> None:
        data = piece.make().data
        assert len(data) == piece.size
        if sys.platform == "win32":  # which has no pwrite
            with turn:
                out.seek(offset)
                out.write(data)
        else:
            while data:
                written = os.pwrite(out.fileno(), data, offset)
                data, offset = data[written:], offset + written

    return parallel.ordered(lambda job: put(*job), zip(pieces, offsets, strict=True))


def _reserve(out: BinaryIO, size: int) -> None:
    """Linux writes about twice as fast into space that is reserved. If this fails, the writes will say why.

    `os.posix_fallocate` would not do, because where it cannot reserve space it writes to every block instead.
    """
    if sys.platform == "linux" and size > _WORTH_RESERVING and sys.maxsize > 2**32:
        ctypes.CDLL(None).fallocate(out.fileno(), 0, ctypes.c_int64(0), ctypes.c_int64(size))
