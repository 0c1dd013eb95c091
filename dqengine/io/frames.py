"""Arrow tables, and whatever can become one, as a source."""

import contextlib
import importlib
import sys
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from dqengine.errors import FileError, Quoting, RulesetError
from dqengine.io.collector import from_arrow
from dqengine.io.source import Source, distinct_names
from dqengine.runtime import memory, parallel
from dqengine.table import arrays
from dqengine.table.column import Table

_ONLY_IN_POLARS = ("Object", "Int128", "UInt128")


class FrameSource(Source):
    def __init__(self, frame: Any, zone: str) -> None:
        table = _to_arrow(frame)
        self.names, self._notes = distinct_names(table.column_names)
        columns = [pa.chunked_array(arrays.chunks(column)) for column in table.columns]
        self.table, self.zone = pa.table(columns, table.rename_columns(self.names).schema) if columns else table, zone

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        table, wanted = self.table[:limit], [name for name in self.names if name in names]
        memory.expect(rows=table.num_rows, columns=len(wanted))
        with parallel.suited_to(table.num_rows):
            columns = parallel.each(lambda name: from_arrow(name, table[name], self.zone), wanted)
        return Table(table.num_rows, dict(zip(wanted, columns, strict=True)), notes=list(self._notes))


def _if_imported(library: str) -> Any:
    """Importing it again waits for another thread that may be halfway through."""
    return sys.modules.get(library) and importlib.import_module(library)


def _to_arrow(frame: Any) -> pa.Table:
    pandas, polars = _if_imported("pandas"), _if_imported("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        frame = frame.reset_index() if any(frame.index.names) and not {*frame.index.names} & {*frame.columns} else frame
        return pa.table([_from_pandas(series) for _, series in frame.items()], names=list(map(str, frame.columns)))
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # a Polars LazyFrame
        frame = frame.collect()
    if polars and isinstance(frame, polars.DataFrame):
        foreign = [name for name, kind in zip(frame.columns, frame.dtypes, strict=True) if str(kind) in _ONLY_IN_POLARS]
        frame = frame.with_columns(_from_polars(frame[name], polars) for name in foreign) if foreign else frame
    if not isinstance(frame, dict) and not any(hasattr(frame, f"__arrow_c_{kind}__") for kind in ("stream", "array")):
        raise RulesetError(
            f"a source is a path, a pyqvd table or a frame that speaks Arrow, not {type(frame).__name__}"
        )
    try:
        return pa.table(frame)
    except (pa.ArrowException, OverflowError) as error:
        problem = "the frame cannot be read as Arrow"
        raise FileError(Quoting(f"{problem}: {error}", problem)) from error


def _from_pandas(series: Any) -> pa.Array:
    pd = _if_imported("pandas")
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    try:
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
            if not _arrow_would_alter(series, array := pa.array(series, from_pandas=True)):
                return array
        return pa.array(series.astype("string"))  # objects of mixed types, such as 4 beside "four"
    except UnicodeError:
        raise FileError(f'the frame\'s "{series.name}" has text that is not valid Unicode; repair it first') from None


def _arrow_would_alter(series: Any, array: pa.Array) -> bool:
    """Arrow turns a month into its count since 1970. Among objects, it goes by the first and cuts the others to fit."""
    pd = _if_imported("pandas")
    if isinstance(getattr(series.dtype, "categories", series).dtype, pd.PeriodDtype | pd.IntervalDtype):
        return True
    if series.dtype != object or not pa.types.is_temporal(array.type):
        return False
    return bool((array.to_pandas().to_numpy(object) != series.to_numpy())[series.notna().to_numpy()].any())


def _from_polars(series: Any, polars: Any) -> Any:
    """Arrow has no integers of 128 bits, and would get Python objects as their addresses."""
    if series.dtype == polars.Object:
        return polars.Series(series.name, [None if item is None else str(item) for item in series], polars.String)
    fits = max(-(series.min() or 0), series.max() or 0) < 10**38
    return series.cast(polars.Decimal(38, 0) if fits else polars.String)
