"""Narrow tables in many QVDs, whose duplicates and orphans span the files. The true counts come from the generator."""

import json

import numpy as np

import workload
from shapes import ROOT
from workload import Field, join, key, same, text

CUSTOMERS, UNKNOWN_CUSTOMERS, PARENT_FILES = 250_000, 5000, 5


class Bare(Field):
    """Whole numbers with no text, as Qlik stores those of a database."""

    def __init__(self, name, values):
        super().__init__(name, values, None)

    def symbols(self, values):
        symbols = np.empty(len(values), [("tag", "u1"), ("number", "<i4")])
        symbols["tag"], symbols["number"] = 1, values
        return symbols.tobytes()


def _scattered(values, bits):
    """Different numbers stay different, since the factor is odd."""
    return (values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) % np.uint64(1 << bits)).astype(np.int64)


def _dual(name, values):
    return Field(name, values, text, same)


# For each kind of key, the fields that spell a row's own number, and those that spell its customer's.
KINDS = {
    "bare": (lambda v: [Bare("id", v)], lambda v: [Bare("customer", v)]),
    "rising": (lambda v: [_dual("id", v)], lambda v: [_dual("customer", v)]),
    "random": (lambda v: [_dual("id", _scattered(v, 31))], lambda v: [_dual("customer", _scattered(v, 31))]),
    "text": (
        lambda v: [Field("id", v, lambda v: join("Ord-", text(_scattered(v, 44)), "-x"))],
        lambda v: [Field("customer", v, key)],
    ),
    "composite": (
        lambda v: [_dual("order", v // 4), _dual("line", v % 4)],
        lambda v: [Field("site", v % 50, key), _dual("customer", v // 50)],
    ),
}


def _write(path, fields):
    rows, bit, offset, described, symbols = len(fields[0].encoded), 0, 0, [], []
    records = np.zeros(rows, np.uint64)
    for field in fields:
        width = max(1, (len(field.distinct) - 1).bit_length())
        width += -(bit + width) % 8 if field is fields[-1] else 0
        symbols.append(field.symbols(field.distinct))
        described.append(workload.field_xml(field, len(field.distinct), bit, width, 0, offset, len(symbols[-1])))
        records |= field.encoded.indices.to_numpy().astype(np.uint64) << np.uint64(bit)
        bit, offset = bit + width, offset + len(symbols[-1])
    assert bit <= 64
    with path.open("wb") as out:
        out.writelines([workload.header(path.stem, described, bit // 8, rows, offset), *symbols])
        out.write(np.ascontiguousarray(records.view(np.uint8).reshape(rows, 8)[:, : bit // 8]).data)


def _generate(folder, kind, files, rows):
    """One row in a thousand takes the number of any other row, and two in a thousand have an unknown customer."""
    own_key, customer_key = KINDS[kind]
    replaced, borrowed, unknown = [], [], []
    for file in range(files):
        rng, ids = np.random.default_rng([3, file]), np.arange(file * rows, (file + 1) * rows, dtype=np.int32)
        copies, orphans = (rng.choice(rows, rows // share, replace=False) for share in (1000, 500))
        replaced.append(ids[copies])
        borrowed.append(rng.integers(0, files * rows, len(copies)))
        unknown.append(CUSTOMERS + rng.integers(0, UNKNOWN_CUSTOMERS, len(orphans)))
        customers = rng.integers(0, CUSTOMERS, rows, np.int32)
        ids[copies], customers[orphans] = borrowed[-1], unknown[-1]
        _write(folder / f"t_{file:04}.qvd", [*own_key(ids), *customer_key(customers)])
    for file, customers in enumerate(np.array_split(np.random.default_rng(4).permutation(CUSTOMERS), PARENT_FILES)):
        _write(folder / f"customers_{file}.qvd", customer_key(customers))

    numbers, times = np.unique(np.concatenate(borrowed), return_counts=True)
    times += ~np.isin(numbers, np.concatenate(replaced))  # the number's own row, unless that has taken another
    unknown = np.concatenate(unknown)
    own, theirs = ([field.name for field in spell(np.arange(1))] for spell in KINDS[kind])
    rules = {"Twice": {"unique": own}, "Orphan": {"exists": theirs, "in": "customers"}}
    tables = {"t": {"source": "t_*.qvd", "min_score": 0, "rules": rules}, "customers": {"source": "customers_*.qvd"}}
    (folder / "qvd.yaml").write_text(json.dumps({"timezone": "UTC", "tables": tables}))
    return {  # each rule's failing rows and keys; the keys of a composite orphan are not counted
        "Twice": [int(times[times > 1].sum()), int((times > 1).sum())],
        "Orphan": [len(unknown), len(np.unique(unknown)) if len(theirs) == 1 else None],
    }


def glob_of(kind, files, rows):
    """The ruleset of `files` files with `rows` rows each, and its true counts. The data is written once, and kept."""
    folder = ROOT / "build/bench" / f"glob-{kind}-{files}x{rows}"
    if not (truth := folder / "truth.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        truth.write_text(json.dumps(_generate(folder, kind, files, rows)))
    return folder / "qvd.yaml", json.loads(truth.read_text())
