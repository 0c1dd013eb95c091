"""Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from dqengine.io.files import InputFile
from dqengine.io.formats import Changes, OutputFormat
from dqengine.io.source import Source
from dqengine.table.column import Table


class Parquet(OutputFormat):
    endings, rare_endings, rank, qlik_spec = ("parquet",), ("pq",), 1, "parquet"

    def open(self, files: Sequence[InputFile], zone: str, *_: object) -> Source:
        from dqengine.io.parquet.source import ParquetSource

        return ParquetSource(files, zone)

    def write(self, table: Table, name: str, out: BinaryIO) -> Changes:
        from dqengine.io.parquet import writer

        writer.write(table, name, out)
        return Changes()

    def is_flagged(self, path: Path, flag: str) -> bool:
        import pyarrow.parquet as pq

        with path.open("rb") as file:
            begins_well = file.read(4) == b"PAR1"
            try:
                return any(name.endswith(flag) for name in pq.read_schema(file).names)
            except pa.ArrowInvalid:  # the names come last, so a file that a power cut left short has none
                return begins_well
