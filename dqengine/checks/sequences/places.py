"""Gives each number, numbered code or date its place in a sequence."""

import datetime as dt
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dqengine.checks.rules.numeric import is_number
from dqengine.checks.sequences.labels import Label
from dqengine.runtime import parallel
from dqengine.table import arrays, clock
from dqengine.table.arrays import Array, Mask
from dqengine.table.column import Column
from dqengine.table.values import Held
from dqkernels import grouping, spans


class Places(NamedTuple):
    """Where each of a column's values lies in its sequence."""

    places: Array  # whole numbers where they are valid; doubles if those are exact, since that saves a copy
    valid: Mask
    series: Label  # where values are codes such as INV-0042, the text before the number


def numbered(column: Column) -> Places:
    values, valid = column.measured, is_number(column)
    numbers = values.numbers

    def keep_whole(part: slice) -> None:
        valid[part] &= (numbers[part] == np.floor(numbers[part])) & (np.abs(numbers[part]) < 2.0**63)

    long = valid & values.long if values.long.any() else None
    parallel.in_slices(keep_whole, values.size)
    if long is None and not values.has_words:
        return Places(numbers, valid, Label.empty(values.size))
    places = arrays.computed(lambda part: np.where(valid[part], numbers[part], 0).astype(np.int64), values.size)
    if long is not None:
        long &= numbers == np.floor(numbers)
        places[long], valid[long] = values.integers(long)
    if not values.has_words:
        return Places(places, valid, Label.empty(values.size))

    words, (offsets, heap) = values.text_only.view(np.uint8), arrays.buffers(values.texts)
    codes, parts = np.empty(values.size, np.int32), arrays.slices(values.size)

    def split(part: slice) -> arrays.Texts:
        """Fills in the slice's places and codes, and returns the series that those codes refer to."""
        starts, lengths = offsets[part], np.empty(part.stop - part.start, np.int64)
        grouping.split_numbered(offsets[part.start :], heap, words[part], places[part], lengths)
        valid[part] |= lengths >= 0
        edges = np.append(0, np.cumsum(lengths.clip(0)))
        spans.gather_spans(heap, starts, edges, spelled := np.empty(edges[-1], np.uint8))
        encoded = arrays.from_buffers(edges, spelled).dictionary_encode()  # an empty series is a missing one
        codes[part] = encoded.indices.to_numpy()
        return encoded.dictionary

    def numbered_on() -> Iterator[arrays.Texts]:
        before = 0
        for part, series in zip(parts, parallel.ordered(split, parts), strict=True):
            codes[part] += before
            before += len(series)
            yield series

    return Places(places, valid, Label(Held(texts=arrays.stitched(numbered_on(), values.size)), codes))


def dated(column: Column, step: str | dt.timedelta) -> Places:
    values = column.dated
    valid = clock.is_day(numbers := values.numbers)

    def place(part: slice) -> Array:
        days = np.where(valid[part], numbers[part], 0)
        if isinstance(step, dt.timedelta):
            if values.utc is not None and step < dt.timedelta(days=1):  # a change of the clocks is then no gap
                days = np.where(np.isnan(values.utc[part]), days, values.utc[part])
            return clock.to_micros(days) // max(1, step // dt.timedelta(microseconds=1))
        dates = (np.floor(days) - clock.UNIX_EPOCH).astype(np.int64).view("datetime64[D]")
        if step == "weekday":  # Saturday and Sunday count as the Friday before
            return np.busday_count(np.datetime64(0, "D"), dates + 1)
        if step == "week":  # numpy's weeks begin on Thursday, and ours on Monday
            dates = dates + 3
        return dates.astype(f"datetime64[{step[0].upper()}]").view(np.int64)

    return Places(arrays.computed(place, values.size), valid, Label.empty(values.size))
