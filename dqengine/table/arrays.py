"""Moves between numpy arrays, Arrow arrays and the buffers that kernels take, without copying."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dqkernels import records, spans

Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Texts: TypeAlias = pa.LargeStringArray

TEXT = pa.large_string()
NO_BYTES = np.empty(0, np.uint8)
NO_INTS = np.empty(0, np.int64)


def buffers(texts: Texts) -> tuple[Array, Array]:
    """The offsets and the heap."""
    if not len(texts):
        return np.zeros(1, np.int64), NO_BYTES
    _, offsets, heap = texts.buffers()
    return (
        np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset),
        NO_BYTES if heap is None else np.frombuffer(heap, np.uint8),
    )


def first_bytes(texts: Texts) -> Array:
    """Each text's first byte. That of an empty or null one is arbitrary."""
    offsets, heap = buffers(texts)
    return heap.take(offsets[:-1], mode="clip") if len(heap) else np.zeros(len(texts), np.uint8)


def from_buffers(offsets: Array, heap: Array, valid: Mask | None = None) -> Texts:
    bitmap = None if valid is None else pa.py_buffer(pack(valid))
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [bitmap, pa.py_buffer(offsets), pa.py_buffer(heap)])


def only(texts: Texts, keep: Mask) -> Texts:
    """The same texts, null outside `keep`."""
    return from_buffers(*buffers(texts), keep & present(texts))


def put(texts: Texts, where: Mask, replacements: Texts) -> Texts:
    return replacements if where.all() else pc.replace_with_mask(texts, pa.array(where), replacements)


def join(*parts: Texts | str) -> Texts:
    pieces = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*pieces, pa.scalar("", TEXT))


def to_texts(array: Array | pa.Array) -> Texts:
    return pc.cast(array, TEXT)


def to_mask(booleans: pa.BooleanArray) -> Mask:
    """Null counts as false."""
    return (booleans.fill_null(False) if booleans.null_count else booleans).to_numpy(zero_copy_only=False)


def present(array: pa.Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return to_mask(array.is_valid())


def whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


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


def gather(by_value: Array, codes: Array) -> Array:
    """by_value[codes], for codes that are known to be in range."""
    if by_value.itemsize not in (1, 8):
        return by_value.take(codes)
    kernel, kind = (records.gather_bytes, np.uint8) if by_value.itemsize == 1 else (records.gather_words, np.int64)
    out = np.empty(len(codes), by_value.dtype)
    kernel(by_value.view(kind), codes, out.view(kind))
    return out


def taker(values: pa.Array) -> Callable[[Array], pa.Array]:
    """Like `values.take`, but prefetching, which is several times as fast once the values outgrow the cache."""
    textual = values.type in (TEXT, pa.string())
    if len(values) < 1 << 14 or not (textual or values.type.bit_width == 64):
        return values.take
    valid = present(values)
    stored, heap = (
        buffers(to_texts(values))
        if textual
        else (np.frombuffer(values.buffers()[1], np.int64)[values.offset :], NO_BYTES)
    )

    def take(codes: Array) -> pa.Array:
        known, found = gather(valid, codes), gather(stored, codes)
        if not textual:
            return pa.Array.from_buffers(values.type, len(codes), [pa.py_buffer(pack(known)), pa.py_buffer(found)])
        offsets = np.append(0, np.cumsum(gather(stored[1:], codes) - found))
        spans.gather_spans(heap, found, offsets, out := np.empty(offsets[-1], np.uint8))
        return from_buffers(offsets, out, known).cast(values.type)

    return take
