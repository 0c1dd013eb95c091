"""Writes a table as a QVD. What came from a QVD is copied, and new fields are appended to each record."""

import functools
from typing import BinaryIO

import numpy as np

from dqengine.errors import FileError
from dqengine.io import pieces
from dqengine.io.pieces import Piece
from dqengine.io.qvd import fields, header
from dqengine.io.qvd.fields import Planned
from dqengine.io.qvd.file import QvdFile
from dqengine.io.qvd.reader import Packed
from dqengine.runtime import memory, parallel, progress
from dqengine.table.arrays import Array
from dqengine.table.codes import Bits, Blocks
from dqengine.table.column import Table, count_rows
from dqkernels import records


def write(table: Table, name: str, out: BinaryIO) -> dict[str, int]:
    """Returns, by field, how many cells took the spelling of an equal number before them."""
    if not table.columns:
        raise FileError(f'"{name}" has no columns, and a QVD needs one')
    with parallel.suited_to(table.grain):
        return _write(table, name, out)


def _write(table: Table, name: str, out: BinaryIO) -> dict[str, int]:
    count_rows((), table.columns.values())
    plans = parallel.each(fields.plan, table.columns.values())
    base = _reusable_records(plans)
    packed = [plan for plan in plans if base is None or plan.intact_in is not base]
    size = _lay_out(plans, packed, base, table.rows)

    offset = 0
    for plan in plans:
        plan.field.offset, offset = offset, offset + plan.field.length
    described = [plan.field for plan in plans]
    top = header.Header(name, described, size, table.rows, offset, table.lineage, table.comment, table.tags)
    packed = [plan for plan in packed if plan.field.width]
    stored = parallel.each(lambda plan: plan.stored(), packed)

    def build(index: int) -> Array:
        block = blocks[index]
        with memory.for_a_block():
            built = np.zeros(block.size * size, np.uint8)
        if base:
            records.widen(base.records(block), base.header.record_size, built, size)
        for plan, indices in zip(packed, stored, strict=True):
            codes = plan.column.codes
            if isinstance(codes, Bits) and plan.field.symbols == 2:
                records.pack_bitmap(block.of(codes.bitmap), built, size, plan.field.bit)
            else:
                records.pack(codes.read(block), indices, built, size, plan.field.bit)
        return built

    content = [Piece.held(np.frombuffer(header.write(top), np.uint8))]
    content += (piece for plan in plans for piece in plan.symbol_bytes)
    blocks = Blocks(table.rows, 2 * size)
    content += (Piece(block.size * size, functools.partial(build, i)) for i, block in enumerate(blocks))
    for _ in progress.track(pieces.write(content, out), f"Writing {name}", len(content)):
        pass
    return {plan.field.name: plan.respelled for plan in plans if plan.respelled}


def _reusable_records(plans: list[Planned]) -> QvdFile | None:
    """The file whose records can be copied whole: all its fields are here, and none needs a change."""
    qvd = plans[0].intact_in
    if qvd is None or not qvd.header.is_tight or not qvd.header.rows or not qvd.header.record_size:
        return None
    intact = [plan.column.codes for plan in plans if plan.intact_in is qvd]
    return qvd if [codes.field for codes in intact if isinstance(codes, Packed)] == qvd.header.fields else None


def _lay_out(plans: list[Planned], packed: list[Planned], base: QvdFile | None, rows: int) -> int:
    """Place each field's bits, and return the record's size."""
    bit = 0
    if base:
        for plan, original in zip((p for p in plans if p.intact_in is base), base.header.fields, strict=True):
            plan.field.bit, plan.field.width = original.bit if original.width else 0, original.width
        bit = 8 * base.header.record_size
    wide = [plan.field for plan in packed if plan.field.width]
    if rows and not bit and not wide:
        wide = [packed[-1].field]
    for field in wide:
        field.bit, bit = bit, bit + field.width
    size = max(1, -(-bit // 8))
    if wide:
        wide[-1].width += 8 * size - bit  # Qlik leaves no spare bits
    return size
