"""Works out each output field's symbols, so that the file has the shape of one that Qlik wrote."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from dqengine.errors import FileError
from dqengine.io.pieces import Piece
from dqengine.io.qvd.file import QvdFile
from dqengine.io.qvd.header import Field
from dqengine.io.qvd.reader import Packed
from dqengine.io.qvd.symbols import Symbols
from dqengine.runtime import parallel
from dqengine.table import arrays, clock, display, equality, hints
from dqengine.table.arrays import Array, Mask
from dqengine.table.column import Column
from dqengine.table.values import Values
from dqkernels import records, symbols

_NULL_BIAS = -2
_TAGS = ("$numeric", "$integer", "$timestamp", "$date", "$ascii", "$text")


@dataclass
class Planned:
    column: Column
    field: Field  # its place in the file and in the record is still to be set
    symbol_bytes: list[Piece]
    stored: Callable[[], Array]  # for each value, what a record holds
    intact_in: QvdFile | None = None  # the file whose records hold this field as Qlik would
    respelled: int = 0


def plan(column: Column) -> Planned:
    """One symbol for each distinct value that a row holds."""
    values, codes, tags = column.written, column.codes, column.tags
    keep = column.held[: values.size]  # without any witnesses
    copied = values if isinstance(values, Symbols) and values.can_be_copied and tags is not None else None
    null, (at, first) = copied.nulls if copied else values.null, values.repeats
    bias = _NULL_BIAS if keep[null].any() else 0
    keep[null] = False
    held = keep[at]
    keep[first[held]], keep[at] = True, False
    count, respelled = int(np.count_nonzero(keep)), values.respellings.at

    intact_in = None
    if copied is None:
        heaps, true_tags = _encode(column, keep)
        symbol_bytes = list(map(Piece.held, heaps))
        tags = true_tags if tags is None else tags
    elif count < copied.size - len(null):
        symbol_bytes = [Piece.held(copied.raw_subset(keep))]
    else:
        symbol_bytes = copied.raw()
        if isinstance(codes, Packed) and not codes.odd_nulls and codes.field.bias == bias:
            intact_in = codes.qvd
    width = (count - 1 - bias).bit_length() if count else 0
    tags, length = hints.added_to(tags or (), column), sum(piece.size for piece in symbol_bytes)

    def stored() -> Array:
        """NULL, like a value that is not kept, gets 0."""
        indices, parts = np.empty(len(keep), np.int32), arrays.slices(len(keep))
        firsts = itertools.accumulate((int(np.count_nonzero(keep[part])) for part in parts), initial=-bias)
        jobs = ((keep[part].view(np.uint8), first, indices[part]) for part, first in zip(parts, firsts, strict=False))
        parallel.each(lambda job: records.number_kept(*job), jobs)
        indices[at] = indices[first]
        return indices

    return Planned(
        column,
        Field(column.name, 0, width, bias, values.format, count, 0, length, column.comment, tags),
        symbol_bytes,
        stored,
        intact_in,
        int(column.counts[respelled].sum()) if len(respelled) else 0,
    )


def _encode(column: Column, keep: Mask) -> tuple[list[Array], tuple[str, ...]]:
    """The kept values as symbols, and the tags that hold for them."""
    values, room = column.written, arrays.Room()
    as_text = _too_close_for_doubles(values, keep)

    def encode(part: slice) -> tuple[Array, set[str]]:
        picks = part.start + np.flatnonzero(keep[part])
        return _encode_run(values.take(picks), as_text[picks], column, room)

    encoded = parallel.each(encode, (part for part in arrays.slices(values.size) if keep[part].any()))
    tags = (tag for tag in _TAGS if encoded and all(tag in holding for _, holding in encoded))
    return [data for data, _ in encoded], tuple(tags)


def _too_close_for_doubles(values: Values, keep: Mask) -> Mask:
    """The numbers that must be written as text, since Qlik would merge them with others.

    Those are all long whole numbers, and any fraction that shares its double with another value of the field.
    """
    if values.keyed_by_text is values.long:
        return values.long
    shared = np.zeros(values.size, np.bool_)
    at, first = equality.repeats(np.where(keep, values.numbers, np.nan))
    shared[at] = shared[first] = True
    return values.long | (shared & values.keyed_by_text)


def _encode_run(values: Values, as_text: Mask, column: Column, room: arrays.Room) -> tuple[Array, set[str]]:
    """The symbols' bytes, and the tags that hold for all of them."""
    numbers, texts = values.numbers, values.texts
    numeric = np.isfinite(numbers) & ~as_text
    if (unspelled := ~numeric & ~values.has_text).any():  # infinity
        texts = arrays.put(texts, unspelled, display.plain(numbers[unspelled]))
    offsets, heap = arrays.buffers(texts)
    text_bytes = arrays.all_bytes(texts)
    if not text_bytes.all():
        found = column.quoted(texts.filter(pc.match_substring(texts, "\0"))[0])
        problem = "has a NUL character, which a QVD cannot hold; remove it, or write Parquet"
        raise FileError(found + f' in "{column.name}" {problem}')
    with np.errstate(invalid="ignore"):
        kinds = np.where(numbers.astype(np.int32) == numbers, np.uint8(symbols.INT), np.uint8(symbols.DOUBLE)) * numeric
    has_text = arrays.present(texts)
    most = len(kinds) + 4 * int(kinds.sum()) + int(has_text.sum()) + len(text_bytes)
    data = room.take(most, likely=min(room.given, 1 << 26))
    size = symbols.encode(kinds + has_text * np.uint8(symbols.TEXT), numbers, offsets, heap, data)

    low, high, whole = values.extent
    dated = values.format.is_date and bool(clock.is_day(np.array([low, high])).all())
    if numeric.all():
        truths = {"$numeric": True, "$integer": whole, "$timestamp": dated, "$date": dated and whole}
    else:
        truths = {} if numeric.any() else {"$ascii": text_bytes.max(initial=0) < 128, "$text": True}
    return data[:size], {tag for tag, true in truths.items() if true}
