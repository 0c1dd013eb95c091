"""The data of each benchmark, with its rules. Each is written once, without the product, and kept."""

import datetime as dt
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import yaml

import workload
from workload import TODAY, Field, join, key, money, same, text

ROOT = Path(__file__).parent.parent
LEGO = ROOT.parent / "shared/corpus/lego"
OTHER_KINDS = {  # of rule, for the sales data
    "OddKey": {"pattern": "CustomerID", "regex": r"C\d*[1-9]"},
    "LongEmail": {"length": "Email", "max": 20},
    "Cancelled": {"forbidden": "Status", "values": ["Cancelled"]},
    "DearShipping": {"require": "ShippingCost < Amount"},
}


def sales(folder, rows, rng):
    workload.main(folder, rows)
    for name in ("sales", "customers", "products") if rows <= 10_000_000 else ():  # Parquet is not made in chunks
        options = pyarrow.csv.ConvertOptions(
            column_types={"Quantity": pa.string()}, strings_can_be_null=True, null_values=[""]
        )
        pyarrow.parquet.write_table(
            pyarrow.csv.read_csv(folder / f"{name}.csv", convert_options=options), folder / f"{name}.parquet"
        )
    return yaml.safe_load((ROOT / "rulesets/sales.yaml").read_text())["tables"]["sales"]["rules"]


def _write(folder, *fields, name="t"):
    workload.write(folder, name, [fields], csv=False)


def _numbers(name, values):
    return Field(name, values, text, same)


def wide(folder, rows, rng):
    sizes = rng.choice([5, 100, 5000], 200)
    _write(
        folder,
        *(
            _numbers(f"c{i}", v) if i % 2 else Field(f"c{i}", v, key)
            for i, n in enumerate(sizes)
            for v in [rng.integers(0, n, rows)]
        ),
    )
    return {f"Low{i}": {"range": f"c{i}", "min": 1} for i in (1, 41, 81, 121, 161)}


def text_keys(folder, rows, rng):
    ids = rng.permutation(rows)
    ids[: rows // 1000] = ids[-(rows // 1000) :]

    def spell(v):
        return join("ord-", text(v * 2654435761 % 2**32), "-", text(v))

    _write(folder, Field("id", ids, spell), _numbers("n", rng.integers(0, 9, rows)))
    _write(folder, Field("id", rng.permutation(rows)[rows // 500 :], spell), name="parent")
    return {"Twice": {"unique": "id"}, "Orphan": {"exists": "id", "in": "parent"}}


def composite_keys(folder, rows, rng):
    order = rng.integers(0, rows // 3, rows)
    _write(
        folder, _numbers("order", order), _numbers("line", rng.integers(0, 400, rows)), Field("site", order % 50, key)
    )
    _write(
        folder,
        _numbers("order", all_orders := np.arange(5, rows // 3)),
        Field("site", all_orders % 50, key),
        name="parent",
    )
    return {"Twice": {"unique": ["order", "line"]}, "Orphan": {"exists": ["order", "site"], "in": "parent"}}


def timestamps(folder, rows, rng):
    def stamp(name, seconds):
        return Field(
            name, seconds, lambda v: text(v.astype("M8[s]")), lambda v: v / 86400 + workload.UNIX, kind="TIMESTAMP"
        )

    start = (TODAY - workload.UNIX + 1) * 86400 - 1 - rng.permutation(rows) * 30
    _write(folder, stamp("began", start), stamp("ended", start + rng.integers(-5, 5000, rows) * 2 + 1))
    return {"Future": {"not_future": "began"}, "Backwards": {"fail_if": "ended < began"}}


def long_text(folder, rows, rng):
    filler = pa.array(["lorem ipsum dolor sit amet " * n for n in range(4, 16)])
    _write(
        folder,
        Field("note", np.arange(rows), lambda v: join("Ticket ", text(v), ": ", filler.take(v % 12))),
        _numbers("n", rng.integers(0, 9, rows)),
    )
    return {"Long": {"length": "note", "max": 400}, "Form": {"pattern": "note", "regex": r"Ticket \d*[1-9]: .*"}}


def half_failing(folder, rows, rng):
    amounts = [Field(f"a{i}", rng.integers(-50_000, 50_000, rows), money, lambda v: v / 100) for i in range(4)]
    _write(folder, *amounts, Field("who", rng.integers(0, 9999, rows), key, null=rng.random(rows) < 0.5))
    return {f"Negative{i}": {"range": f"a{i}", "min": 0} for i in range(4)} | {"Nobody": {"required": "who"}}


def many_rules(folder, rows, rng):
    _write(folder, *(_numbers(f"c{i}", rng.integers(0, 10_000, rows)) for i in range(20)))
    return {f"R{n}": {"range": f"c{n % 20}", "min": n // 20} for n in range(500)}


def small_files(folder, rows, rng):
    for n in range(1000):
        ids = np.arange(rows // 1000) + n * (rows // 1000 - 1)
        _write(
            folder,
            _numbers("id", ids),
            Field("who", rng.integers(0, 300, len(ids)), key),
            _numbers("n", rng.integers(0, 99, len(ids))),
            name=f"t_{n:03}",
        )
    return {"Twice": {"unique": "id"}, "Zero": {"range": "n", "min": 1}}


def lego(folder, rows, rng):
    shutil.copyfile(LEGO / "inventory_parts.qvd", folder / "t.qvd")
    shutil.copyfile(LEGO / "inventories.qvd", folder / "parent.qvd")
    return {
        "Orphan": {"exists": "inventory_id", "in": "parent", "key": "id"},
        "Many": {"range": "quantity", "max": 100},
    }


def folder_of(shape, rows):
    folder = ROOT / "build/bench" / f"{shape}-{rows}"
    if not (folder / "rules.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "rules.json").write_text(json.dumps(globals()[shape](folder, rows, np.random.default_rng(1))))
    return folder


def ruleset(folder, kind, only=None):
    rules = json.loads((folder / "rules.json").read_text())
    rules = {only: (rules | OTHER_KINDS)[only]} if only else rules
    main = "sales" if folder.name.startswith("sales") else "t"
    tables = {rule["in"]: {"source": str(folder / f"{rule['in']}.{kind}")} for rule in rules.values() if "in" in rule}
    source = folder / ("t_*.qvd" if folder.name.startswith("small_files") else f"{main}.{kind}")
    return {"timezone": "UTC", "tables": {main: {"source": str(source), "min_score": 0, "rules": rules}, **tables}}


NOW = dt.datetime(2027, 1, 1, 6)
