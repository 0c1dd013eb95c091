"""Writes CSV for people to open: UTF-8 with the mark that Excel needs, and no live formulas.

Each value is spelled and quoted once, and the rows only copy those cells.
"""

import codecs
import itertools
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.io.formats import Changes
from dqengine.runtime import memory, parallel, progress
from dqengine.table import arrays, parsing
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column, Table
from dqkernels import lines

_FORMULA = r"(?s)^(?:\s*[=+@-].|[\t\r])"
_MAY_BEGIN_A_FORMULA = np.isin(np.arange(256), list(b"=+@- \t\n\f\r"))
_NEGATIVE_VALUE = r"^-(?:inf|\d+:\d\d:\d\d(?:\.\d+)?)$"  # an infinity or a duration is no formula


def write(table: Table, name: str, out: BinaryIO) -> Changes:
    columns = list(table.columns.values())
    names, renamed = _defuse(pa.array(table.columns, arrays.TEXT))
    out.write(codecs.BOM_UTF8 + bytes(arrays.all_bytes(_quoted(names, ",")))[:-1] + b"\n")
    cells, defused = _cells(columns)
    offsets, heap = arrays.buffers(cells)
    firsts = [0, *itertools.accumulate(column.values.size for column in columns)]

    def lines_of(block: Block) -> Array:
        with memory.for_a_block():
            chosen = np.empty((len(columns), block.size), np.int64)
            length = sum(
                lines.number_cells(offsets, column.codes.read(block), first, own)
                for column, first, own in zip(columns, firsts, chosen, strict=False)
            )
            lines.join_cells(offsets, heap, chosen.ravel(), block.size, text := np.empty(length, np.uint8))
        return text

    usual_line = int((np.diff(offsets[firsts]) / np.maximum(np.diff(firsts), 1)).sum())
    blocks = Blocks(table.rows, 8 * max(usual_line, 8 * len(columns), 1))  # of about 4 MB
    for text in progress.track(parallel.ordered(lines_of, blocks, ahead=2), f"Writing {name}", len(blocks)):
        out.write(text.data)
    return Changes(defused=defused, is_fit_for_qlik=not (defused or renamed.any()))


def _cells(columns: list[Column]) -> tuple[Texts, int]:
    """The values of all the columns as the file has them, and how many of the table's cells were defused."""
    spellings = parallel.each(lambda column: column.values.spellings, columns)
    defused = [np.empty(len(texts), np.bool_) for texts in spellings]

    def spell(job: tuple[int, slice]) -> Texts:
        i, part = job
        texts, defused[i][part] = _defuse(spellings[i][part])
        return _quoted(texts, "," if i + 1 < len(columns) else "\n")

    jobs = [(i, part) for i, texts in enumerate(spellings) for part in arrays.slices(len(texts))]
    cells = arrays.stitched(parallel.ordered(spell, jobs), sum(map(len, spellings)))
    return cells, sum(map(Column.rows_with, columns, defused))


def _quoted(texts: Texts, separator: str) -> Texts:
    """Each text in quotes and followed by the separator. NULL is the separator alone."""
    if ord('"') in arrays.all_bytes(texts):
        texts = pc.replace_substring(texts, '"', '""')
    return arrays.join('"', texts, '"' + separator).fill_null(separator)


def _defuse(texts: Texts) -> tuple[Texts, Mask]:
    """An apostrophe makes a spreadsheet take a formula as text. The mask says which texts were given one."""
    risky = _MAY_BEGIN_A_FORMULA[arrays.first_bytes(texts)]
    if risky.any():
        risky[risky] = arrays.to_mask(pc.match_substring_regex(arrays.those(texts, risky), _FORMULA))
    if risky.any():
        suspects = arrays.those(texts, risky)
        numbers = parsing.parse_numbers(suspects).found | parsing.parse_numbers(suspects, ",").found
        risky[risky] = ~(numbers | arrays.to_mask(pc.match_substring_regex(suspects, _NEGATIVE_VALUE)))
        texts = arrays.put(texts, risky, arrays.join("'", arrays.those(texts, risky)))
    return texts, risky
