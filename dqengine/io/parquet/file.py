"""Decodes one Parquet file. Threads may read different columns and row groups of it at the same time."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

# pyarrow.parquet wraps this class, but also imports the clients of three cloud stores, which is slow.
from pyarrow._parquet import ParquetReader

from dqengine.io.arrow_values import is_text
from dqengine.io.files import InputFile
from dqengine.io.parquet import footer
from dqengine.runtime.parallel import once
from dqengine.table import arrays
from dqengine.table.arrays import Array

_SECTION_ROWS = 1 << 18
_LONG_GROUP = 1 << 14  # in a row group of fewer rows, handling the dictionary costs more than it saves
_LENGTH_BYTES = 4  # a text that is stored without a dictionary is preceded by its length


class Section(NamedTuple):
    """Some row groups in a row, which one job decodes."""

    groups: range
    rows: int  # how many of their first rows are wanted


class _Chunks(NamedTuple):
    """What the footer says of each column of each row group, as [row group, leaf column]. -1 means nothing."""

    sizes: Array  # before compression
    dictionary_offsets: Array
    null_counts: Array


class ParquetFile:
    """A file and its footer."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.metadata: Any = None
        with self._reader() as reader:
            self.metadata, self.schema, paths = reader.metadata, reader.schema_arrow, reader.column_paths
        self.rows: int = self.metadata.num_rows
        self._leaves: dict[str, list[int]] = {name: [] for name in self.schema.names}  # a struct has several
        for leaf, path in enumerate(paths):
            self._leaves[path[0]].append(leaf)
        self._texts = {field.name for field in self.schema if is_text(field.type)}

    @contextlib.contextmanager
    def _reader(self, **options: Any) -> Iterator[Any]:
        with self.file.open() as stream, self._explained():
            reader = ParquetReader()
            reader.open(
                stream,
                metadata=self.metadata,
                buffer_size=1 << 18,
                pre_buffer=False,
                page_checksum_verification=True,
                arrow_extensions_enabled=True,
                **options,
            )
            yield reader

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise self.file.error(f"is not Parquet, or is damaged: {' '.join(str(error).split())}") from None

    @once
    def _chunks(self) -> _Chunks:
        size = footer.length(self.file.read(end := self.file.size - footer.TAIL, footer.TAIL))
        paths = footer.UNCOMPRESSED_SIZE, footer.DICTIONARY_OFFSET, footer.NULL_COUNT
        shape = self.metadata.num_row_groups, self.metadata.num_columns
        return _Chunks(*footer.find(self.file.read(end - size, size), paths, *shape).values)

    @once
    def _group_rows(self) -> list[int]:
        return [max(self.metadata.row_group(i).num_rows, 0) for i in range(self.metadata.num_row_groups)]

    def sections(self, rows: int) -> list[Section]:
        """The sections that hold the file's first rows."""
        sections, start, held = [], 0, 0
        for stop, own in enumerate(self._group_rows, 1):
            held += own
            if rows and held >= min(rows, _SECTION_ROWS):
                sections.append(Section(range(start, stop), min(held, rows)))
                start, held, rows = stop, 0, max(rows - held, 0)
        if rows:
            raise self._too_short()
        return sections

    def _too_short(self) -> Exception:
        return self.file.error("is damaged: it has fewer rows than it says")

    def row_bytes(self, name: str, groups: slice = slice(None)) -> float:
        """The bytes that a row takes in this column's pages, before they are compressed."""
        size = self._chunks.sizes[groups, self._leaves[name]].sum(dtype=np.float64)
        return max(float(size), 0) / max(sum(self._group_rows[groups]), 1)

    def is_all_null(self, name: str) -> bool:
        """Whether it is a flat column whose statistics show no value."""
        counts = self._chunks.null_counts[:, self._leaves[name]].tolist()
        is_flat = not pa.types.is_nested(self.schema.field(name).type)
        return is_flat and all(not rows or own == [rows] for rows, own in zip(self._group_rows, counts, strict=True))

    def _in_dictionaries(self, section: Section, names: Collection[str]) -> list[int]:
        """The text columns whose rows are stored as indices into small dictionaries, and are best read so.

        A writer may give up on a dictionary halfway, and pyarrow would then hash the other rows very slowly.
        Not every footer says so, but the size of the pages shows it.
        """
        if section.rows < _LONG_GROUP * len(section.groups):
            return []
        groups, texts = slice(section.groups.start, section.groups.stop), self._texts.intersection(names)
        small = (self._leaves[name][0] for name in texts if self.row_bytes(name, groups) < _LENGTH_BYTES)
        return [leaf for leaf in small if (self._chunks.dictionary_offsets[groups, leaf] > 0).all()]

    def batches(self, section: Section, names: Collection[str], step: int) -> Iterator[dict[str, pa.Array]]:
        """These columns, up to `step` rows at a time. A column of strings may come as a dictionary."""
        rows, leaves = section.rows, [leaf for name in names for leaf in self._leaves[name]]
        with self._reader(read_dictionary=self._in_dictionaries(section, names)) as reader:
            for batch in reader.iter_batches(min(step, rows), section.groups, leaves, use_threads=False):
                if len(batch):
                    yield {name: self._validated(batch[name][:rows], name) for name in names}
                if (rows := rows - len(batch)) <= 0:
                    return
        raise self._too_short()

    def _validated(self, chunk: pa.Array, name: str) -> pa.Array:
        has_heap = chunk.type in (pa.string(), arrays.TEXT) and chunk.buffers()[2] is not None
        is_ascii = has_heap and np.frombuffer(chunk.buffers()[2], np.uint8).max(initial=0) < 128
        try:
            chunk.validate(full=not is_ascii)
        except pa.ArrowException:  # its message may quote a cell
            problem = f'is damaged: "{name}" has a value that is no valid {self.schema.field(name).type}'
            raise self.file.error(f"{problem}; write it again") from None
        return chunk
