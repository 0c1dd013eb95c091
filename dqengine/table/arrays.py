"""Moves between numpy arrays, Arrow arrays and the buffers that kernels take, without copying.

Long results are made a slice at a time and kept in numpy's memory, which is what a memory limit governs.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dqengine.runtime import parallel
from dqengine.table import nesting
from dqkernels import records, spans

Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Texts: TypeAlias = pa.LargeStringArray

TEXT = pa.large_string()
STEP = parallel.STEP
NO_BYTES = np.empty(0, np.uint8)
NO_INTS = np.empty(0, np.int64)
_GATHERS: dict[int, Any] = {
    1: (records.gather_bytes, np.uint8),
    4: (records.gather_halves, np.int32),
    8: (records.gather_words, np.int64),
}


def buffers(texts: Texts) -> tuple[Array, Array]:
    """The texts' offsets, and the heap of bytes that they point into."""
    if not len(texts):
        return np.zeros(1, np.int64), NO_BYTES
    _, offsets, heap = texts.buffers()
    return (
        np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset),
        NO_BYTES if heap is None else np.frombuffer(heap, np.uint8),
    )


def all_bytes(texts: Texts) -> Array:
    offsets, heap = buffers(texts)
    return heap[offsets[0] : offsets[-1]]


def is_ascii(texts: Texts) -> bool:
    return bool(all_bytes(texts).max(initial=0) < 128)


def is_utf8(data: Array, offsets: Array | None = None) -> bool:
    """Whether these bytes are valid UTF-8. With `offsets`, each of the texts between them must be so by itself."""
    try:
        from_buffers(np.array([0, len(data)], np.int64) if offsets is None else offsets, data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def first_bytes(texts: Texts, after: int = 0) -> Array:
    """Each text's first byte, after skipping some. The byte is arbitrary where a text is null or too short."""
    offsets, heap = buffers(texts)
    return heap[after:].take(offsets[:-1], mode="clip") if len(heap) > after else np.zeros(len(texts), np.uint8)


def from_buffers(offsets: Array, heap: Array, valid: Mask | None = None) -> Texts:
    bitmap = None if valid is None else pa.py_buffer(pack(valid))
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [bitmap, pa.py_buffer(offsets), pa.py_buffer(heap)])


def only(texts: Texts, keep: Mask) -> Texts:
    """The same texts, null outside `keep`."""
    return from_buffers(*buffers(texts), keep & present(texts))


def no_texts(size: int) -> Texts:
    bitmap, offsets = np.zeros((size + 7) // 8, np.uint8), np.zeros(size + 1, np.int64)
    return pa.Array.from_buffers(TEXT, size, list(map(pa.py_buffer, (bitmap, offsets, NO_BYTES))), size)


def stitched(parts: Iterable[Texts], size: int) -> Texts:
    """Join the parts end to end. Together they must have at most `size` texts."""
    offsets, valid, heap, done = np.zeros(size + 1, np.int64), np.empty(size, np.bool_), NO_BYTES, 0
    for part in parts:
        (edges, data), used, stop = buffers(part), int(offsets[done]), done + len(part)
        needed = used + int(edges[-1] - edges[0])
        if needed > len(heap):
            heap = grown(heap, used, min(needed * size // stop * 9 // 8, 64 * needed))
        heap[used:needed], valid[done:stop] = data[edges[0] : edges[-1]], present(part)
        np.add(edges[1:], used - edges[0], out=offsets[done + 1 : stop + 1])
        done = stop
    return from_buffers(offsets[: done + 1], heap[: offsets[done]], valid[:done])


def built(make: Callable[[slice], Texts], size: int) -> Texts:
    """Build texts a slice at a time. `make` may return fewer texts than its slice has places."""
    return make(slice(0, size)) if size <= STEP else stitched(parallel.ordered(make, slices(size)), size)


def computed(make: Callable[[slice], Array], size: int) -> Array:
    """Build a numpy array a slice at a time."""
    if size <= STEP:
        return make(slice(0, size))
    first, *rest = slices(size)
    is_mask = (head := make(first)).dtype == np.bool_
    whole = np.zeros(size, np.bool_) if is_mask else np.empty(size, head.dtype)

    def fill(part: slice, made: Array) -> None:
        if not is_mask or made.any():  # pages that are never written take no memory
            whole[part] = made

    fill(first, head)
    parallel.each(lambda part: fill(part, make(part)), rest)
    return whole


def slices(size: int) -> list[slice]:
    return [slice(start, min(size, start + STEP)) for start in range(0, size, STEP)]


def take(texts: Texts, indices: Array) -> Texts:
    return built(lambda part: texts.take(indices[part]), len(indices))


def those(texts: Texts, where: Mask) -> Texts:
    return texts if where.all() else take(texts, np.flatnonzero(where))


def put(texts: Texts, where: Mask, replacements: Texts) -> Texts:
    if where.all():
        return replacements
    before = np.cumsum([0, *(np.count_nonzero(where[part]) for part in slices(len(where)))])

    def replaced(part: slice) -> Texts:
        start, stop = before[part.start // STEP :][:2]
        return pc.replace_with_mask(texts[part], pa.array(where[part]), replacements[start:stop])

    return built(replaced, len(where))


def differ(these: Texts, those: Texts) -> Mask:
    return to_mask(pc.not_equal(these, those))


def join(*parts: Texts | str) -> Texts:
    pieces = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*pieces, pa.scalar("", TEXT))


def to_texts(array: Array | pa.Array) -> Texts:
    return built(lambda part: pc.cast(array[part], TEXT), len(array)) if getattr(array, "type", None) != TEXT else array


def to_mask(booleans: pa.BooleanArray) -> Mask:
    """Arrow's Booleans as a numpy mask, in which null is false."""
    if not len(booleans):
        return np.zeros(0, np.bool_)
    mask = _bits(booleans, 1)
    return mask & _bits(booleans, 0) if booleans.null_count else mask


def present(array: pa.Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return to_mask(array.is_valid())


def _bits(array: pa.Array, buffer: int) -> Mask:
    bitmap, skipped = np.frombuffer(array.buffers()[buffer], np.uint8), array.offset % 8
    return unpack(bitmap[array.offset // 8 :], skipped + len(array))[skipped:]


def whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    return _flat(array.chunks, array.type, len(array)) if is_flat(array.type) else pa.concat_arrays(chunks(array))


def _flat(parts: Iterable[pa.Array], kind: pa.DataType, size: int) -> pa.Array:
    flat = Flat(kind, size)
    for part in parts:
        flat.add(part)
    return flat.array()


def chunks(array: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    """The chunks that hold rows, since Arrow mishandles some empty ones. An empty array gives one empty chunk."""
    every = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    return [chunk for chunk in every if len(chunk)] or [pa.nulls(0, array.type)]


def taken(array: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    """Take these rows, which must be in rising order. It works a stretch at a time, and never joins the chunks."""
    stretches = [chunk[part] for chunk in array.chunks for part in slices(len(chunk))]
    edges = np.cumsum([0, *map(len, stretches)])
    cuts = np.searchsorted(rows, edges)
    parts = (
        nesting.takeable(stretches[i]).take(rows[cuts[i] : cuts[i + 1]] - edges[i])
        for i in np.flatnonzero(np.diff(cuts))
    )
    if not is_flat(array.type):
        return pa.chunked_array(list(parts) or [nesting.takeable(pa.nulls(0, array.type))])
    return pa.chunked_array([_flat(parts, array.type, len(rows))])


def filled(integers: pa.Array, null: int) -> Array:
    if not integers.null_count:
        return integers.to_numpy()
    return computed(lambda part: integers[part].fill_null(null).to_numpy(), len(integers))


def is_flat(kind: pa.DataType) -> bool:
    """Whether its values are of one size, in whole bytes."""
    return (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)) and kind not in (pa.null(), pa.bool_())


def stored(array: pa.Array, dtype: str) -> Array:
    """The memory of a flat array, as a numpy type of the same size. What lies under a NULL is arbitrary."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * array.type.byte_width)


class Flat:
    """Collects values of a flat type. It makes room for `size` of them at once, and more may come."""

    def __init__(self, kind: pa.DataType, size: int) -> None:
        self.kind, self.count, self.width = kind, 0, kind.byte_width
        self.data = np.empty(size * self.width, np.uint8)
        self.valid: Mask | None = None  # it is made when the first NULL comes

    def add(self, chunk: pa.Array) -> None:
        start, self.count, width = self.count, self.count + len(chunk), self.width
        self.data = grown(self.data, start * width, self.count * width, growth=4)
        self.data[start * width : self.count * width] = stored(chunk, f"V{width}").view(np.uint8)
        if self.valid is None and chunk.null_count:
            self.valid = np.ones(start, np.bool_)
        if self.valid is not None:
            self.valid = grown(self.valid, start, len(self.data) // width)
            self.valid[start : self.count] = present(chunk)

    def array(self) -> pa.Array:
        bitmap = None if self.valid is None else pa.py_buffer(pack(self.valid[: self.count]))
        return pa.Array.from_buffers(self.kind, self.count, [bitmap, pa.py_buffer(self.data)])


def pack(mask: Mask) -> Array:
    return np.packbits(mask, bitorder="little")


def unpack(bitmap: Array, count: int) -> Mask:
    return np.unpackbits(bitmap, count=count, bitorder="little").view(np.bool_)


def count_bits(bitmap: Array) -> int:
    words = len(bitmap) & ~7
    return int(np.bitwise_count(bitmap[:words].view(np.uint64)).sum() + np.bitwise_count(bitmap[words:]).sum())


def first_bits(bitmap: Array, most: int) -> Array:
    """The positions of the first `most` set bits."""
    span = 1 << 12
    while len(places := np.flatnonzero(bitmap[:span])[:most]) < most and span < len(bitmap):
        span *= 16
    byte, bit = np.nonzero(np.unpackbits(bitmap[places][:, None], axis=1, bitorder="little"))
    return (8 * places[byte] + bit)[:most]


def grown(array: Array, used: int, needed: int, growth: int = 1) -> Array:
    """An array of at least `needed` items that begins with the `used` ones."""
    if needed <= len(array):
        return array
    larger = np.empty(needed + min((growth - 1) * needed, max(needed, 1 << 26)), array.dtype)
    larger[:used] = array[:used]
    return larger


class Room:
    """Hands out parts of a few long arrays, to any thread.

    The system gives long arrays much faster than short ones, and only those are moved to disk under a memory limit.
    """

    def __init__(self) -> None:
        self.given, self._free, self._lock = 0, NO_BYTES, threading.Lock()

    def take(self, size: int, likely: int) -> Array:
        """`likely` is how many bytes a new array is to have, if one is needed."""
        with self._lock:
            if len(self._free) < size:
                self._free = np.empty(max(size, likely), np.uint8)
            taken, self._free, self.given = self._free[:size], self._free[size:], self.given + size
        return taken


def gather(by_value: Array, codes: Array) -> Array:
    """by_value[codes], for codes that are known to be in range."""
    if by_value.itemsize not in _GATHERS:
        return by_value.take(codes)
    kernel, kind = _GATHERS[by_value.itemsize]
    out = np.empty(len(codes), by_value.dtype)
    kernel(by_value.view(kind), codes, out.view(kind))
    return out


def taker(values: pa.Array) -> Callable[[Array], pa.Array]:
    """Like `values.take`, but prefetching, which is several times as fast once the values outgrow the cache."""
    textual = values.type == TEXT
    if len(values) < 1 << 14 or not (textual or values.type.bit_width == 64):
        return values.take
    valid = present(values)
    words, heap = buffers(values) if textual else (stored(values, "i8"), NO_BYTES)

    def take(codes: Array) -> pa.Array:
        known, found = gather(valid, codes), gather(words, codes)
        if not textual:
            return pa.Array.from_buffers(values.type, len(codes), [pa.py_buffer(pack(known)), pa.py_buffer(found)])
        offsets = np.append(0, np.cumsum(gather(words[1:], codes) - found))
        spans.gather_spans(heap, found, offsets, out := np.empty(offsets[-1], np.uint8))
        return from_buffers(offsets, out, known)

    return take
