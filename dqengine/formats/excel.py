"""A worksheet as delimited text, so that it is read by the same rules as a CSV file."""

import csv
import io
import re
from collections.abc import Collection, Generator, Sequence

import numpy as np

from dqengine.errors import unknown
from dqengine.formats.csv.options import CsvOptions
from dqengine.formats.csv.reader import CsvSource
from dqengine.formats.files import InputFile
from dqengine.table.arrays import Array
from dqengine.table.column import folded

_EITHER_MARK = re.compile(r"\W*[1-9]\d{0,2}[.,]\d{3}\W*")


class Sheet:
    def __init__(self, file: InputFile, options: CsvOptions) -> None:
        """Without a name, it is the first sheet whose top rows have the most of the expected column names."""
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ImportError:
            raise file.error('is a workbook, which needs the excel extra: pip install ".[excel]"') from None
        self.file, name, expected = file, options.sheet, options.expected
        with file.open() as stream:
            try:
                workbook = CalamineWorkbook.from_filelike(stream)
                if name is not None and name not in workbook.sheet_names:
                    raise file.error(unknown("sheet", name, workbook.sheet_names))
                sheets = {
                    n: workbook.get_sheet_by_name(n, load_merged_cells=False)
                    for n in ([name] if name else workbook.sheet_names)
                }
                self.name, sheet = max(sheets.items(), key=lambda item: _fit(item[1].to_python(nrows=100), expected))
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            except CalamineError as error:
                raise file.error(f"is not a workbook, or is damaged or protected: {error}") from None
        text = io.StringIO()
        csv.writer(text).writerows([_spelled(cell, options.decimal or ".") for cell in row] for row in rows)
        self.doubtful = {
            i for row in rows for i, cell in enumerate(row) if isinstance(cell, str) and _EITHER_MARK.fullmatch(cell)
        }
        self._data = text.getvalue().encode()
        self.expansion = len(self._data) / file.size

    def describe(self) -> dict[str, object]:
        return {"sheet": self.name}

    def chunks(self, size: int | None = None) -> Generator[Array]:
        yield np.frombuffer(self._data, np.uint8).copy()


class WorkbookSource(CsvSource):
    def __init__(self, files: Sequence[InputFile], options: CsvOptions) -> None:
        sheets = [Sheet(file, options) for file in files]
        super().__init__(sheets, options._replace(delimiter=","))
        self._doubtful = {
            name
            for sheet, file, match in zip(sheets, self._files, self._matches, strict=True)
            for name, own in match.items()
            if file.all_names.index(own) in sheet.doubtful
        }

    def delimiter(self, column: str) -> str:
        """A text cell such as 1.200 was typed in a locale that the workbook does not name."""
        return ";" if column in self._doubtful else ","


def _fit(rows: Sequence[Sequence[object]], expected: Collection[str]) -> tuple[int, bool]:
    return len({folded(str(cell)) for row in rows for cell in row}.intersection(map(folded, expected))), bool(rows)


def _spelled(cell: object, decimal: str) -> object:
    """Excel has only doubles, and shows 15 digits of them."""
    if not isinstance(cell, float):
        return cell
    return f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}".replace(".", decimal)
