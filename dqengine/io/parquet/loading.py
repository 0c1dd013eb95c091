"""Loads columns from the Parquet files of one table, on all cores and without ever holding their decoded rows.

The columns are divided into lanes, which are loaded side by side. Within a lane, some threads decode the sections that
come next, others look up the values of the batches that come next, and one adds the batches in order.
"""

import contextlib
import itertools
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from dqengine.errors import FileError
from dqengine.io import arrow_values, collector
from dqengine.io.collector import LOOKED_UP_AHEAD, Collector
from dqengine.io.files import InputFile
from dqengine.io.parquet.file import ParquetFile, Section
from dqengine.runtime import memory, parallel
from dqengine.table import nesting
from dqengine.table.column import Column

_BATCH_BYTES = 1 << 20
_LEAST_ROW_BYTES = 8  # however a value is stored, it takes about this much once it is decoded
_AHEAD_BYTES = 256 << 20  # for all the sections that are decoded before their turn
_LANE_CELLS = 100_000  # each lane opens each file, so it must have at least this many cells to read there
_MOST_LANES = 64
_SHORT_BATCH = 1 << 14

Batch = Mapping[str, pa.Array]


class Part(NamedTuple):
    """One file of the table."""

    parquet: ParquetFile
    own_names: Mapping[str, str]  # for each of the table's columns that the file has
    sections: Sequence[Section]


class Lane(NamedTuple):
    names: list[str]
    row_bytes: float  # of its decoded rows
    share: float  # of the work in all lanes

    @property
    def step(self) -> int:
        """The rows of a batch. It is a power of two, so that the batches mostly end where blocks do."""
        room = memory.portion(_BATCH_BYTES * min(len(self.names), 8))
        return 1 << max(6, int(math.log2(room / self.row_bytes + 1) + 0.5))


def lanes(parts: Sequence[Part], names: Sequence[str]) -> list[Lane]:
    """The lanes with the most work come first, so that none is left to finish alone."""
    stored = dict.fromkeys(names, 1.0)
    for parquet, own, _ in parts[:: len(parts) // 8 + 1]:
        stored |= {name: max(stored[name], parquet.row_bytes(own[name])) for name in names if name in own}
    cells = len(names) * sum(section.rows for part in parts for section in part.sections) // max(len(parts), 1)
    count, total = min(len(names), _MOST_LANES, max(1, cells // _LANE_CELLS)), sum(stored.values())
    by_size = sorted(names, key=stored.__getitem__, reverse=True)
    return [
        Lane(own, sum(max(stored[name], _LEAST_ROW_BYTES) for name in own), sum(map(stored.__getitem__, own)) / total)
        for own in (by_size[i::count] for i in range(count))
    ]


def load(parts: Sequence[Part], types: Mapping[str, pa.DataType], zone: str) -> dict[str, Column]:
    rows, every = sum(section.rows for part in parts for section in part.sections), list[Collector]()

    def load_lane(lane: Lane) -> dict[str, Column]:
        decoded = _decoded(parts, lane, types)
        first = next(decoded, None) or {name: pa.nulls(0, types[name]) for name in lane.names}
        own = {name: Collector.of(types[name], rows, first[name]) for name in lane.names}
        every.extend(own.values())

        def prepare(group: list[Batch]) -> list[Any]:
            return [one.prepare([batch[name] for batch in group]) for name, one in own.items()]

        groups = _grouped(itertools.chain([first], decoded), lane.step)
        with contextlib.closing(decoded):
            for prepared in parallel.ordered(prepare, groups, ahead=1, most=LOOKED_UP_AHEAD):
                for one, chunk in zip(own.values(), prepared, strict=True):
                    one.add(chunk)
                collector.keep_within_memory(own.values(), every.copy())
        return dict(zip(own, parallel.each(lambda name: own[name].column(name, zone), own), strict=True))

    def attempt(lane: Lane) -> dict[str, Column] | FileError:
        try:
            return load_lane(lane)
        except FileError as error:
            return error

    with parallel.suited_to(rows):
        loaded = parallel.each(attempt, lanes(parts, list(types)))
    if errors := [found for found in loaded if isinstance(found, FileError)]:
        places: dict[object, int] = {part.parquet.file.path: i for i, part in enumerate(parts)}
        raise min(errors, key=lambda error: places.get(error.path, len(places)))
    columns = {name: column for found in loaded if isinstance(found, dict) for name, column in found.items()}
    return {name: columns[name] for name in types}


def batches(part: Part, section: Section, lane: Lane, types: Mapping[str, pa.DataType]) -> Generator[Batch]:
    """A lane's columns in one section, under the table's names and in its types."""
    (parquet, own, _), step = part, lane.step
    if not (present := [own[name] for name in lane.names if name in own]):
        for start in range(0, section.rows, step):
            yield {name: pa.nulls(min(step, section.rows - start), types[name]) for name in lane.names}
        return
    for batch in parquet.batches(section, present, step):
        chunks = {name: batch[own[name]] if name in own else pa.nulls(len(batch[present[0]])) for name in lane.names}
        yield {name: _converted(chunk, types[name], name, parquet.file) for name, chunk in chunks.items()}


def _decoded(parts: Sequence[Part], lane: Lane, types: Mapping[str, pa.DataType]) -> Generator[Batch]:
    """A lane's batches, in order. If there are cores and memory to spare, several sections are decoded at once."""
    sections = [batches(part, section, lane, types) for part in parts for section in part.sections]
    in_turn = itertools.chain.from_iterable(sections)
    longest = max((section.rows for part in parts for section in part.sections), default=0)
    room = memory.portion(_AHEAD_BYTES) * lane.share
    if (cores := parallel.threads() * lane.share) < 2 or longest < _SHORT_BATCH:
        yield from in_turn
    elif (most := int(min(cores, len(sections), room / (longest * lane.row_bytes)))) > 1:
        for section in parallel.ordered(lambda one: _begun(one, 2 * room / most), sections, most=most):
            yield from section
    else:
        # pyarrow decodes a row group only from its beginning, so one thread must do it, but need do nothing else.
        for batch in parallel.ordered(lambda _: next(in_turn, None), itertools.count(), most=1):
            if batch is None:
                return
            yield batch


def _begun(section: Iterator[Batch], room: float) -> Iterator[Batch]:
    """Decode a section now, as far as there is room. It may be far larger than its pages made it seem."""
    ready = deque[Batch]()
    while room > 0 and (batch := next(section, None)):
        ready.append(batch)
        room -= sum(chunk.get_total_buffer_size() for chunk in batch.values())
    return itertools.chain((ready.popleft() for _ in range(len(ready))), section)  # each is freed once it is added


def _grouped(decoded: Iterable[Batch], step: int) -> Iterator[list[Batch]]:
    """Short batches, as from small files, are put together. A long one stays alone."""
    group, rows = list[Batch](), 0
    for batch in decoded:
        size = len(next(iter(batch.values())))
        if group and (size >= _SHORT_BATCH or rows + size > step):
            yield group
            group, rows = [], 0
        if size >= _SHORT_BATCH:
            yield [batch]
        else:
            group.append(batch)
            rows += size
    if group:
        yield group


def _converted(chunk: pa.Array, kind: pa.DataType, name: str, file: InputFile) -> pa.Array:
    """The chunk in the type that the files of a glob share. A value that would change is refused."""
    if chunk.type == kind or (arrow_values.is_text(kind) and arrow_values.holds_text(chunk.type)):
        return chunk
    if chunk.null_count == len(chunk):
        return pa.nulls(len(chunk), kind)
    goes_by_digits = pa.types.is_decimal(chunk.type) or chunk.type == pa.float32()
    with contextlib.suppress(pa.ArrowException):
        if not (goes_by_digits and pa.types.is_floating(kind)):
            return nesting.takeable(chunk).cast(kind)
        if not (values := arrow_values.of(chunk, "UTC")).keyed_by_text.any():
            return pa.array(values.numbers, kind, from_pandas=True)
    raise file.error(
        f'has "{name}" as {chunk.type}, with values that do not fit the {kind} that its table\'s other '
        "files call for; give the column one type in all of them"
    )
