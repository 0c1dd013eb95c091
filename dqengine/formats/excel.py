"""A worksheet as delimited text, so that it is read by the same rules as a CSV file."""

import csv
import io
from collections.abc import Generator

from dqengine.errors import unknown
from dqengine.formats.files import InputFile

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Sheet:
    encoding: str | None = None

    def __init__(self, file: InputFile, name: str | None) -> None:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ImportError:
            raise file.error('is a workbook, which needs the excel extra: pip install ".[excel]"') from None
        self.file = file
        with file.open() as stream:
            try:
                workbook = CalamineWorkbook.from_filelike(stream)
                if name is not None and name not in workbook.sheet_names:
                    raise file.error(unknown("sheet", name, workbook.sheet_names))
                self.name = name or workbook.sheet_names[0]
                sheet = workbook.get_sheet_by_name(self.name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            except CalamineError as error:
                raise file.error(f"is not a workbook, or is damaged or protected: {error}") from None
        text = io.StringIO()
        csv.writer(text).writerows(map(_spelled, row) for row in rows)
        self._data = text.getvalue().encode()

    def chunks(self, size: int | None = None) -> Generator[bytes]:
        yield self._data


def _spelled(cell: object) -> object:
    """Excel has only doubles, and shows 15 digits of them."""
    if not isinstance(cell, float):
        return cell
    return f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}"
