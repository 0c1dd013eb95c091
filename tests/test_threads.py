"""The count of threads changes no result, no error and no byte, even where it is far above the count of cores."""

import json
import random
import re
import sys

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

import dqengine
import workload
from dqengine import FileError
from dqengine.io import pieces
from dqengine.io.qvd import walking
from dqengine.runtime import memory, parallel
from dqengine.table import arrays, codes, equality
from support import ROOT, cells, write_raw_qvd

MANY = 64
TABLES = ["sales", "customers", "products"]


@pytest.fixture(autouse=True)
def small_jobs_get_threads(monkeypatch):
    """Threads also change places far more often than usual."""
    monkeypatch.setattr(parallel, "_FEW_ROWS", 0)
    monkeypatch.setattr(memory.budget, "THREAD_BYTES", 1)
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(usual)


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    workload.main(folder := tmp_path_factory.mktemp("sales"), 30_000)
    for name in TABLES:
        options = pyarrow.csv.ConvertOptions(
            column_types={"Quantity": "string"}, strings_can_be_null=True, null_values=[""]
        )
        table = pyarrow.csv.read_csv(folder / f"{name}.csv", convert_options=options)
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet", row_group_size=1700)
    return folder


@pytest.mark.parametrize("kind", ["qvd", "csv", "parquet"])
def test_the_main_job(sales, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(codes, "BLOCK_ROWS", 1024)
    monkeypatch.setattr(walking, "CHUNK", 4000)
    monkeypatch.setattr("dqengine.io.csv.text.CHUNK", 40_000)
    monkeypatch.setattr(arrays, "STEP", 1024)
    monkeypatch.setattr(equality, "_FEW", 100)

    def run(threads):
        result = dqengine.validate(
            ROOT / "rulesets/sales.yaml",
            {name: sales / f"{name}.{kind}" for name in TABLES},
            now="2027-01-01T06:00",
            out=(out := tmp_path / str(threads)),
            split=True,
            threads=threads,
        )
        names = [*TABLES, "sales_clean", "sales_quarantine"]
        files = [re.sub(rb"<CreateUtcTime>.*?<", b"", (out / f"{name}.qvd").read_bytes(), count=1) for name in names]
        return result.tables["sales"].model_dump(), files

    result, _ = alone = run(1)
    truth = {f"DQ_{name}": rule["failed"] for name, rule in result["rules"].items() if rule["failed"]}
    assert truth.items() <= json.loads((sales / "truth.json").read_text()).items() and len(truth) == 13
    for threads in (3, MANY):
        assert run(threads) == alone


def _lookalikes(rng):
    """Numbers whose bytes are tags and zeros, and texts of tags, so that a walk from a wrong place goes on."""
    number = int.from_bytes(rng.choices([0, 1, 2, 4, 5, 6], k=4), "little")
    return number, "".join(rng.choices("\x01\x02\x04\x05\x06é", k=rng.choice([0, 1, 3, 8, 16, 17, 200])))


SYMBOLS = {
    "whole numbers": lambda rng: (_lookalikes(rng)[0], None),
    "texts": lambda rng: (None, _lookalikes(rng)[1]),
    "duals": lambda rng: (n := _lookalikes(rng)[0], _lookalikes(rng)[1] + str(n)),
    "mixed": lambda rng: rng.choice(
        [
            (rng.random(), None),
            (n := rng.random(), f"{n:.9f}"),
            (_lookalikes(rng)[0], None),
            (None, _lookalikes(rng)[1]),
        ]
    ),
}


@pytest.mark.parametrize("kind", SYMBOLS)
@pytest.mark.parametrize(("chunk", "margin"), [(31, 0), (100, 20), (700, 1024)])
def test_symbols_that_mislead_a_guess(tmp_path, monkeypatch, kind, chunk, margin):
    monkeypatch.setattr(walking, "CHUNK", chunk)
    monkeypatch.setattr(walking, "MARGIN", margin)
    rng = random.Random(chunk)
    drawn = [SYMBOLS[kind](rng) for _ in range(300)]
    symbols = list({(text if number is None else number): (number, text) for number, text in drawn}.values())
    path = write_raw_qvd(tmp_path / "t.qvd", [{"name": "a", "symbols": symbols, "codes": range(len(symbols))}])
    with parallel.limited(8):
        dqengine.write_qvd(dqengine.read_qvd(path), tmp_path / "copy.qvd")
    assert cells(tmp_path / "copy.qvd")["a"] == symbols


@pytest.mark.parametrize("column", ["a", "b"])
def test_the_first_damage_is_the_one_reported(tmp_path, monkeypatch, column):
    """Field a is decoded where the rule reads it, and otherwise only skimmed."""
    monkeypatch.setattr(walking, "CHUNK", 200)
    fields = [
        {"name": "a", "symbols": [(None, f"text {n:04}") for n in range(2000)], "codes": range(2000)},
        {"name": "b", "symbols": [(1, None)], "codes": [0] * 2000},
    ]
    path = write_raw_qvd(tmp_path / "t.qvd", fields)
    path.write_bytes(re.sub(rb"\x04(text (0700|0900|1500))", b"\x09\\1", path.read_bytes()))
    for threads in (1, MANY):
        with pytest.raises(FileError, match='symbol 701 of "a" is of no known type'):
            dqengine.validate({"tables": {"t": {"rules": {"R": {"required": column}}}}}, {"t": path}, threads=threads)


@pytest.mark.parametrize("step", [1, 1e9 / 7])
@pytest.mark.parametrize("distinct", [50, 100_000, 5_000_000])
def test_threads_that_share_a_hash_table(monkeypatch, step, distinct):
    monkeypatch.setattr(arrays, "STEP", 8192)
    numbers = np.random.default_rng(distinct).integers(-distinct // 2, distinct // 2, 700_000) * float(step)
    _, firsts, groups = np.unique(numbers, return_index=True, return_inverse=True)
    with parallel.limited(MANY):
        assert np.array_equal(equality.repeats(numbers).firsts(len(numbers)), firsts[groups])


@pytest.mark.parametrize("platform", [sys.platform, "win32"])
def test_pieces_land_in_their_places(tmp_path, monkeypatch, platform):
    rng = np.random.default_rng(1)
    parts = [rng.integers(0, 256, size, np.uint8) for size in rng.choice([0, 1, 70_000], 200)]
    with (tmp_path / "file").open("wb") as out, parallel.limited(MANY), monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert len(list(pieces.write(list(map(pieces.Piece.held, parts)), out))) == len(parts)
    assert (tmp_path / "file").read_bytes() == np.concatenate(parts).tobytes()
