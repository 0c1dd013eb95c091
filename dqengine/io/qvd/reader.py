"""Reads a QVD as it is stored: symbols as values, and records as codes."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from dqengine.io.files import InputFile
from dqengine.io.qvd.decoding import verify
from dqengine.io.qvd.file import QvdFile
from dqengine.io.qvd.header import Field
from dqengine.io.qvd.symbols import Symbols
from dqengine.io.qvd.walking import Run
from dqengine.io.source import Estimate, Source, first_rows
from dqengine.runtime import parallel, trace
from dqengine.runtime.parallel import once
from dqengine.table import hints
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Chained, Codes, Interleaved, Listed
from dqengine.table.column import Column, Table, agreed_tags
from dqengine.table.display import UNKNOWN
from dqkernels import records

if TYPE_CHECKING:
    from dqengine.io.qvd.bundle import Strand

FEW_ROWS = 4096  # each pass over files of fewer rows would cost more than keeping their codes
_WORTH_A_THREAD = 1 << 16  # in bytes of symbols


class Packed(Interleaved):
    """A field's codes, still in the file's records."""

    def __init__(self, qvd: QvdFile, field: Field) -> None:
        self.qvd, self.field, self.rows = qvd, field, qvd.header.rows
        self.home, self.stride = qvd, 8 * qvd.header.record_size
        self.layout = field.bit, field.width, field.bias, field.symbols
        self.odd_nulls = False  # whether a NULL read so far was stored as Qlik would not store it

    def records(self, block: Block) -> Array:
        return self.qvd.records(block)

    def read(self, block: Block) -> Array:
        return self._unpack(self.records(block), block.size)

    def at(self, rows: Array, block: Block) -> Array:
        return self._unpack(block.remember((self.qvd, "at"), lambda: self.qvd.records_at(rows)), len(rows))

    def _unpack(self, data: Array, count: int) -> Array:
        codes = np.empty(count, np.int64)
        self.note(*records.unpack(data, self.stride, *self.layout, codes))
        return codes

    def note(self, highest: int, odd: bool) -> None:
        # qvdrs stores NULL as the index after the last symbol, which is where we keep it too.
        if odd or highest == self.field.symbols:
            self.odd_nulls = True


def _leading(qvd: QvdFile, field: Field, block: Block) -> tuple[Run, Codes]:
    """Qlik stores symbols in order of appearance, so the first rows need only the first symbols."""
    if block.size == qvd.header.rows:
        return Run(qvd, field, field.symbols), Packed(qvd, field)
    codes = Packed(qvd, field).read(block)
    null = codes == field.symbols
    codes[null] = needed = int(codes.max(initial=-1, where=~null)) + 1
    return Run(qvd, field, needed), Listed(codes)


class QvdSource(Source):
    is_row_wise = True
    _by_file = ("qvds", "_matches", "sizes")

    def __init__(self, files: Sequence[InputFile]) -> None:
        self.files, self.qvds = files, []
        for file in files:
            with trace.step("file", path=file.path) as outcome:
                self.qvds.append(QvdFile(file))
                outcome["rows"] = self.qvds[-1].header.rows
        self.sizes = [qvd.header.rows for qvd in self.qvds]
        self._matches = self.match_names([qvd.names for qvd in self.qvds])

    def fields(self, name: str) -> list[Field]:
        """Each file's field of that name. Where a file lacks it, a field of no bits that is always NULL."""
        absent = Field(name, 0, 0, -2, UNKNOWN, 0, 0, 0, "", ())
        return [qvd.fields[m[name]] if name in m else absent for qvd, m in zip(self.qvds, self._matches, strict=True)]

    @once
    def _strands(self) -> "dict[str, Strand]":
        """Each field of all the files at once, if they are a glob of small ones that are all sound."""
        if len(self.qvds) == 1:
            return {}
        from dqengine.io.qvd import bundle

        if not bundle.suits(self.size, len(self.qvds), len(self.names)):
            return {}
        return bundle.read(self.qvds, {name: self.fields(name) for name in self.names})

    def part(self, index: int) -> Self:
        part = super().part(index)
        part.__dict__["_strands"] = {}
        return part

    def estimate(self) -> Estimate:
        return Estimate("qvd", sum(self.sizes), self.size)

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        blocks = [Block(0, size) for size in first_rows(self.sizes, limit)]
        rows = sum(block.size for block in blocks)
        first = self.qvds[0].header
        later = (entry for qvd in self.qvds for entry in qvd.header.lineage if entry not in first.lineage)
        strands = self._strands if names and limit is None else {}
        columns = {name: self._column(name, blocks, strands.get(name)) for name in self.names if name in names}
        lineage, notes = (*first.lineage, *dict.fromkeys(later)), [*self.qvds[0].notes]
        return Table(rows, columns, first.comment, first.tags, lineage, notes, parts=1 if strands else len(self.qvds))

    @contextlib.contextmanager
    def verifying(self, limit: int | None = None, decoded: Collection[str] = ()) -> Iterator[None]:
        """Spare cores skim the symbols meanwhile. Records are tested whenever they are read, so few are left."""
        if limit is None and self._strands:  # those have been found sound
            yield
            return
        sizes = first_rows(self.sizes, limit)
        runs = []
        for qvd, match, size in zip(self.qvds, self._matches, sizes, strict=True):
            block, fields = Block(0, size), (qvd.fields[own] for name, own in match.items() if name not in decoded)
            runs += [_leading(qvd, field, block)[0] for field in fields if field not in qvd.sound_fields]
        long = sorted((run for run in runs if run.likely_bytes > _WORTH_A_THREAD), key=lambda run: -run.likely_bytes)
        with parallel.Crew() as crew:
            crew.start(functools.partial(verify, run) for run in long)
            yield
            for run in runs:
                if run.likely_bytes <= _WORTH_A_THREAD:
                    verify(run)
            crew.finish()
        for qvd, size in zip(self.qvds, sizes, strict=True):
            qvd.verify_records(size)

    def _column(self, name: str, blocks: list[Block], strand: "Strand | None") -> Column:
        first, *_ = fields = self.fields(name)
        runs, parts = (
            ([strand.run()], [strand]) if strand else zip(*map(_leading, self.qvds, fields, blocks), strict=True)
        )
        values, tags = Symbols(runs), list(dict.fromkeys(field.tags for field in fields))
        column = Column(
            name,
            values,
            parts[0] if len(parts) == 1 else Chained(parts, values.edges),
            comment=first.comment,
            tags=agreed_tags(tags),
            hints=hints.among(tag for some in tags for tag in some),
            may_be_in_order=len(parts) == 1,
        )
        if 0 < column.rows < FEW_ROWS * (len(parts) - 1):
            column.codes = Listed(column.row_codes().astype(np.int32))
        return column
