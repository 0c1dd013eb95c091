"""Arrow's values as the cells that a dictionary takes: some bytes, and a span of them for each value."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dqengine.table import arrays, dictionary
from dqengine.table.arrays import Array, Mask
from dqkernels import arrow


class Stretch(NamedTuple):
    data: Array
    spans: Array


def of_texts(texts: pa.Array) -> list[Stretch]:
    """Strings of any layout, with NULL as an empty text. There is one stretch, unless they take more than 2 GB."""
    spans, size, buffers = np.empty(len(texts), np.int64), len(texts), texts.buffers()
    if texts.null_count == size:
        return [Stretch(arrays.NO_BYTES, np.zeros(size, np.int64))]
    if texts.type == pa.string():
        arrow.spans_of_offsets(spans, np.frombuffer(buffers[1], np.int32, size + 1, 4 * texts.offset))
        data = np.frombuffer(buffers[2] or b"", np.uint8)
    elif texts.type == pa.string_view() and arrow.spans_of_views(spans, views := _views(texts)):
        data = views.view(np.uint8)
    elif len(arrays.all_bytes(texts := arrays.to_texts(texts))) > dictionary.MOST_BYTES and size > 1:
        return [*of_texts(texts[: size // 2]), *of_texts(texts[size // 2 :])]
    else:
        data, spans = dictionary.spans_of(texts)
    if texts.null_count:
        spans *= arrays.present(texts)
    return [Stretch(data, spans)]


def _views(texts: pa.Array) -> Array:
    return np.frombuffer(texts.buffers()[1], np.int64, 2 * len(texts), 16 * texts.offset)


def of_flat(chunk: pa.Array, valid: Mask | None) -> list[Stretch]:
    """The bytes of each value that is not NULL. The chunk must be shorter than 2 GB."""
    width = chunk.type.byte_width
    spans = np.arange(width << 32, (width << 32) + len(chunk) * width, width)
    return [Stretch(arrays.stored(chunk, f"V{width}").view(np.uint8), spans if valid is None else spans[valid])]
