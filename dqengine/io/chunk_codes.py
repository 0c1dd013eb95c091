"""Packs the codes of a column's chunks, before the column's values are all known."""

from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block, Squeezed


class Run(Squeezed):
    """The codes of one chunk. NULL is a column's last value, so `null` is given its code when the column has ended."""

    def __init__(self, width: int, data: Array, stand_in: int | None) -> None:
        super().__init__(width, 0)
        self.data, self._stand_in, self.null = data, stand_in, stand_in

    def read(self, block: Block) -> Array:
        return self._with_null(super().read(block))

    def at(self, rows: Array, block: Block) -> Array:
        return self._with_null(super().at(rows, block))

    def _with_null(self, codes: Array) -> Array:
        if self._stand_in not in (None, self.null):
            codes[codes == self._stand_in] = self.null
        return codes


class Packer:
    """Any thread may use it. The runs share long arrays."""

    def __init__(self, rows: int) -> None:
        self._rows_left, self._room = rows, arrays.Room()

    def pack(self, codes: Array, bound: int, valid: Mask | None) -> Run:
        """The codes must be 64-bit, and below `bound` where they are valid. The others are overwritten."""
        width = max(1, (bound - (valid is None)).bit_length())
        if valid is not None:
            codes[~valid] = bound
        size = Squeezed.bytes_for(len(codes), width)
        data = self._room.take(size, likely=size * -(-self._rows_left // max(len(codes), 1)))
        self._rows_left -= len(codes)  # it is only a hint, so it needs no lock
        run = Run(width, data, None if valid is None else bound)
        run.add(codes)
        return run
