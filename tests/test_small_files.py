"""A glob of small QVDs is read as one bundle. It must give what the files give when they are read one by one."""

import random

import pytest

import dqengine
from dqengine.errors import FileError
from dqengine.io.qvd import bundle
from support import NOW, cells, write_qvd

POOLS = [[1, 2, 3], [2, (2.5, "2.5"), (3, "003"), None], ["a", "é", "", "b" * 30, None], [None], list(range(300))]
RULES = {"Twice": {"unique": "a"}, "Pair": {"unique": ["a", "b"]}, "Low": {"range": "b", "min": 3}}


def check(folder, out):
    rules = {"tables": {"t": {"source": str(folder / "t*.qvd"), "rules": RULES}}}
    return dqengine.validate(rules, out=folder / out, now=NOW, split=True).tables["t"].model_dump()


@pytest.mark.parametrize("seed", range(4))
def test_the_same_as_one_by_one(seed, tmp_path, monkeypatch):
    rng, given = random.Random(seed), {"a": [], "b": [], "c": []}
    for n in range(8):
        rows, names = rng.choice([0, 1, 9, 400]), rng.sample("abc", 3) if n % 2 else "ab"
        columns = {name: rng.choices(rng.choice(POOLS), k=rows) for name in names}
        write_qvd(tmp_path / f"t{n}.qvd", **columns)
        for name, values in given.items():
            values += columns.get(name, [None] * rows)
    bundled = check(tmp_path, "bundled")
    assert [cell is None for cell in cells(tmp_path / "bundled/t.qvd")["c"]] == [value is None for value in given["c"]]
    monkeypatch.setattr(bundle, "SMALL", 0)
    assert bundled == check(tmp_path, "apart")
    for name in ("t", "t_clean", "t_quarantine"):
        assert cells(tmp_path / f"bundled/{name}.qvd") == cells(tmp_path / f"apart/{name}.qvd")


@pytest.mark.parametrize(
    ("sound", "damaged", "message"),
    [
        (b"\x04one\0", b"\x09one\0", "is of no known type"),
        (b"\x04one\0", b"\x04on\xff\0", "not UTF-8"),
        (b"\x04one\0", b"\x04one!", "does not have the 3 symbols"),
        (b"\x04one\0", b"\x04\0\x04e\0", "does not have the 3 symbols"),
    ],
)
def test_damage_in_a_field_that_no_rule_reads_names_its_file(sound, damaged, message, tmp_path):
    for n in range(3):
        write_qvd(tmp_path / f"t{n}.qvd", a=[1, 2, 3], b=[1, 2, 3], c=["one", "two", "three"])
    (path := tmp_path / "t1.qvd").write_bytes(path.read_bytes().replace(sound, damaged))
    with pytest.raises(FileError, match=f"t1.qvd.*{message}"):
        dqengine.validate({"tables": {"t": {"source": str(tmp_path / "t*.qvd"), "rules": RULES}}})


def test_a_row_that_points_past_its_own_file_s_symbols(tmp_path):
    for n in range(3):
        write_qvd(tmp_path / f"t{n}.qvd", a=[1, 2, 3, 4, 5], b=[1, 2, 3, 4, 5])
    (path := tmp_path / "t1.qvd").write_bytes(path.read_bytes()[:-1] + b"\xff")
    with pytest.raises(FileError, match=r"t1.qvd.*points to symbol"):
        dqengine.read_qvd(tmp_path / "t*.qvd")
