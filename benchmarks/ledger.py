"""A table that is unlike the sales table: shuffled keys, all-distinct text and numbers, many groups, and much dirt.

`copy` is the same table as another system might hold it, with 1% of the rows lost and the negative amounts set to 0.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import workload
from shapes import ROOT
from workload import TODAY, Field, day, join, key, money, same, text


def _number(name, values):
    return Field(name, values, text, same)


def _amount(name, cents):
    return Field(name, cents, money, lambda v: v / 100)


def _write(folder, name, *fields):
    """As a QVD for us, and as Parquet for the peers."""
    workload.write(folder, name, [fields], csv=False)
    columns = {
        f.name: pa.array(f.to_number(f.distinct)).take(f.encoded.indices) if f.to_number else f.strings()
        for f in fields
    }
    pyarrow.parquet.write_table(pa.table(columns), folder / f"{name}.parquet")


def folder_of(rows):
    folder, rng = ROOT / "build/bench" / f"ledger-{rows}", np.random.default_rng(1)
    if (folder / "copy.parquet").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    ids, accounts = rng.permutation(rows + rows // 100)[:rows], rng.integers(0, rows // 5, rows)
    cents = rng.integers(-50_000, 50_000, rows)

    def reference(v):
        return join("Ref-", text(v * 2654435761 % 2**32), "-x")

    _write(
        folder,
        "ledger",
        Field("Invoice", ids, lambda v: join("INV-", text(v))),
        Field("Reference", ids, reference),
        _number("Account", accounts),
        Field("Holder", accounts + (rng.random(rows) < 0.01), key),
        _number("Line", rng.integers(0, 6, rows)),
        _amount("Amount", cents),
        _amount("Weight", (rng.lognormal(0, 0.5, rows) * 2 * rows).astype(np.int64)),
        Field("Day", TODAY - np.sort(rng.integers(1, 700, rows))[::-1], day, same, kind="DATE"),
        Field("Branch", rng.integers(0, 300, rows), key),
    )
    kept = rng.permutation(rows)[rows // 100 :]
    _write(folder, "copy", Field("Reference", ids[kept], reference), _amount("Amount", cents[kept].clip(0)))
    return folder
