"""Writes flagged rows, whole and split, in the chosen format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dqengine import parallel
from dqengine.engine.checking import Marked
from dqengine.formats import export, files
from dqengine.formats.csv import writer as csv_writer
from dqengine.formats.qvd import writer as qvd_writer
from dqengine.table.column import Table


@dataclass
class Changes:
    """The cells that a format could not take as they were."""

    respelled: Counter[str] = field(default_factory=Counter)
    defused: int = 0

    def add(self, later: "Changes") -> None:
        self.respelled.update(later.respelled)
        self.defused += later.defused


def write(batch: files.Batch, paths: Sequence[Path], names: Sequence[str], marked: Marked) -> Changes:
    """With three paths, the clean and the quarantined rows too. `names` are the tables' own, inside the files."""
    tables = [marked.flagged, *(marked.flagged.split(marked.quarantined) if len(paths) > 1 else ())]
    # Each has stretches that keep only one core busy.
    return parallel.each(lambda job: write_table(batch, *job), zip(paths, names, tables, strict=True))[0]


def write_table(batch: files.Batch, path: Path, name: str, table: Table) -> Changes:
    with batch.create(path) as out:
        if path.suffix == ".parquet":
            export.write_parquet(table, name, out)
            return Changes()
        if path.suffix == ".csv":
            return Changes(defused=csv_writer.write(table, name, out))
        return Changes(Counter(qvd_writer.write(table, name, out)))
