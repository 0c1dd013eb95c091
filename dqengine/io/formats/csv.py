"""Delimited text."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from dqengine.io.csv.options import CsvOptions
from dqengine.io.csv.reader import CsvSource
from dqengine.io.csv.text import Text
from dqengine.io.files import InputFile, header_of
from dqengine.io.formats import Changes, OutputFormat
from dqengine.table.column import Table


class Csv(OutputFormat):
    endings, rank, may_alter = ("csv", "tsv", "txt", "gz", "zst"), 2, True
    qlik_spec = "txt, utf8, embedded labels, delimiter is ',', msq"

    def open(self, files: Sequence[InputFile], zone: str, options: CsvOptions) -> CsvSource:
        return CsvSource([Text(file, options.encoding) for file in files], options)

    def write(self, table: Table, name: str, out: BinaryIO) -> Changes:
        from dqengine.io.csv import writer

        return writer.write(table, name, out)

    def is_flagged(self, path: Path, flag: str) -> bool:
        header = header_of(path, b'"\n')
        return header.startswith(codecs.BOM_UTF8 + b'"') and flag.encode() in header
