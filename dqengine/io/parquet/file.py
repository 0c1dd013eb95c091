"""Decodes one Parquet file. Threads may read different columns and row groups of it at the same time."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

# pyarrow.parquet wraps this class, but also imports the clients of three cloud stores, which is slow.
from pyarrow._parquet import ParquetReader

from dqengine.io.arrow_values import is_text
from dqengine.io.files import InputFile
from dqengine.table import arrays

_SECTION_ROWS = 1 << 18
_LONG_GROUP = 1 << 14  # in a row group of fewer rows, handling the dictionary costs more than it saves
_SAMPLED_GROUPS = 8
_LENGTH_BYTES = 4  # a text that is stored without a dictionary is preceded by its length


class Section(NamedTuple):
    """Some row groups in a row, which one job decodes."""

    groups: range
    rows: int  # how many of their first rows are wanted


class ParquetFile:
    """A file and its footer."""

    def __init__(self, file: InputFile) -> None:
        self.file, self.metadata = file, None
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

    def _groups(self, indices: range) -> list[Any]:
        return [self.metadata.row_group(i) for i in indices]

    def sections(self, rows: int) -> list[Section]:
        """The sections that hold the file's first rows."""
        sections, start, held, count = [], 0, 0, self.metadata.num_row_groups
        for stop, group in enumerate(self._groups(range(count)), 1):
            held += max(group.num_rows, 0)
            if rows and held >= min(rows, _SECTION_ROWS):
                sections.append(Section(range(start, stop), min(held, rows)))
                start, held, rows = stop, 0, max(rows - held, 0)
        if rows:
            raise self._too_short()
        return sections

    def _too_short(self) -> Exception:
        return self.file.error("is damaged: it has fewer rows than it says")

    def _stored_bytes(self, groups: Sequence[Any], name: str) -> float:
        """The bytes that a row takes in this column's pages, before they are compressed."""
        with self._explained():
            size = sum(group.column(leaf).total_uncompressed_size for group in groups for leaf in self._leaves[name])
        return max(size, 0) / max(sum(group.num_rows for group in groups), 1)

    def row_bytes(self, names: Collection[str]) -> dict[str, float]:
        """For each column, an estimate of a row's size in its pages."""
        count = self.metadata.num_row_groups
        groups = self._groups(range(0, count, count // _SAMPLED_GROUPS + 1))
        return {name: self._stored_bytes(groups, name) for name in names}

    def all_null(self) -> set[str]:
        """The flat columns whose statistics show no value."""
        groups, schema = self._groups(range(self.metadata.num_row_groups)), self.metadata.schema

        def is_null(group: Any, i: int) -> bool:
            statistics = group.column(i).statistics
            return not group.num_rows or (statistics is not None and statistics.null_count == group.num_rows)

        with self._explained():
            return {schema.column(i).path for i in range(len(schema)) if all(is_null(group, i) for group in groups)}

    def _in_dictionaries(self, section: Section, names: Collection[str]) -> list[int]:
        """The text columns whose rows are stored as indices into small dictionaries, and are best read so.

        A writer may give up on a dictionary halfway, and pyarrow would then hash the other rows very slowly.
        The footer does not say so, but the size of the pages shows it.
        """
        if section.rows < _LONG_GROUP * len(section.groups):
            return []
        groups, texts = self._groups(section.groups), self._texts.intersection(names)
        small = (self._leaves[name][0] for name in texts if self._stored_bytes(groups, name) < _LENGTH_BYTES)
        return [leaf for leaf in small if all(group.column(leaf).has_dictionary_page for group in groups)]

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
