"""Hash tables, the sieve, shares and the dictionary, against Python's own dict and set."""

import random

import numpy as np
import pyarrow as pa
import pytest

from dqengine.runtime import memory
from dqengine.table import arrays, equality, keys
from dqengine.table.codes import Block, Squeezed
from dqengine.table.dictionary import Dictionary, spans_of
from dqkernels import hashing
from support import cells, file_with, validate

POOLS = {
    "close": lambda rng, n: float(rng.randrange(-n, n)),
    "scattered": lambda rng, n: rng.choice([0.0, -0.0, np.inf, *[rng.randrange(n) * 1e9 / 7] * 200]),
    "text": lambda rng, n: "é" * ((k := rng.randrange(n)) % 14) + str(k),
}


def draw(kind, count, spread, seed):
    rng = random.Random(seed)
    values = [None if rng.random() < 0.05 else POOLS[kind](rng, spread) for _ in range(count)]
    return values, pa.array(values, arrays.TEXT) if kind == "text" else np.array(values, float)


@pytest.fixture(params=["tables", "sieve", "shares"])
def route(request, monkeypatch):
    monkeypatch.setattr(arrays, "STEP", 512)
    if request.param == "sieve":
        monkeypatch.setattr(equality, "_FEW", 0)
    if request.param == "shares":
        monkeypatch.setattr(memory, "fits", lambda size: False)
        monkeypatch.setattr(memory, "portion", lambda size: 10_000)


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize(("count", "spread"), [(0, 1), (9000, 40), (3000, 9000)])
def test_repeats(route, kind, count, spread):
    values, given = draw(kind, count, spread, 1)
    first = {}
    expected = [i if value is None else first.setdefault(value, i) for i, value in enumerate(values)]
    assert equality.repeats(given).firsts(count).tolist() == expected


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize(("mine", "theirs"), [(0, 5), (5, 0), (2000, 1500), (200, 3000)])
def test_among(route, kind, mine, theirs):
    (these, given), (those, others) = draw(kind, mine, 900, 2), draw(kind, theirs, 2000, 3)
    known = set(those) - {None}
    assert equality.among(given, others).tolist() == [value in known for value in these]


def test_texts_that_share_a_hash_stay_apart(monkeypatch):
    def colliding_at_first(offsets, heap, wanted, seed, hashes, real=hashing.hash_texts):
        real(offsets, heap, wanted, seed, hashes)
        hashes[:] = 0.5 if seed == 1 << 40 else hashes

    monkeypatch.setattr(hashing, "hash_texts", colliding_at_first)
    texts = pa.array(["a", "b", "a", "c"], arrays.TEXT)
    assert equality.repeats(texts).firsts(4).tolist() == [0, 1, 0, 3]
    assert equality.among(texts, texts[1:2]).tolist() == [False, True, False, False]


def test_a_composite_key_too_wide_for_one_number():
    rng = np.random.default_rng(1)
    for width in (2, 5):
        parts = [rng.choice([-1, 0, 2**31 - 2, 2**31 - 3], 500).astype(np.int32) for _ in range(width)]
        first = {}
        expected = [first.setdefault(row, i) for i, row in enumerate(zip(*parts, strict=True))]
        assert equality.repeats(keys.as_one(parts)).firsts(500).tolist() == expected


def test_the_dictionary():
    values = [value or "" for value in draw("text", 60_000, 30_000, 4)[0]] + ["x" * (1 << 24) + end for end in "aba"]
    dictionary, first = Dictionary(), {}
    assert dictionary.add(*spans_of(pa.array(values, pa.large_string()))).tolist() == [
        first.setdefault(v, len(first)) for v in values
    ]
    assert dictionary.texts().to_pylist() == list(first)


@pytest.mark.parametrize("width", [1, 7, 8, 21, 31])
def test_squeezed_codes(width):
    codes, squeezed = np.random.default_rng(width).integers(0, 1 << width, 1000), Squeezed(width, 1000)
    for part in np.split(codes, [1, 1, 334]):
        squeezed.add(part)
    assert squeezed.read(Block(3, 1000)).tolist() == codes[3:].tolist()
    assert squeezed.at(np.array([0, 5, 999]), Block(0, 0)).tolist() == codes[[0, 5, 999]].tolist()


@pytest.mark.parametrize("late", ["5", "", "007", "x", "1.5", "123456789012", "9:", "12345678/"])
def test_a_column_of_row_numbers_that_ends_in_something_else(small_blocks, late, tmp_path):
    ids = [*(str(n * 10 ** (n % 10)) for n in range(11, 90)), late, "0", "110"]
    path = file_with(tmp_path, "t.csv", "id,n\n" + "".join(f"{value},1\n" for value in ids))
    table = validate(path, {"R": {"unique": "id"}}, out=tmp_path / "out")
    assert [cell[1] if cell else "" for cell in cells(tmp_path / "out/t.qvd")["id"]] == ids
    assert table.rules["R"].failed == sum(bool(value) and ids.count(value) > 1 for value in ids)


def test_row_numbers_that_are_declared_text_stay_text(small_blocks, tmp_path):
    path = file_with(tmp_path, "t.csv", "id,n\n" + "".join(f"{n},1\n" for n in range(90)))
    table = validate(path, {"R": {"type": "id", "is": "text"}}, out=tmp_path / "out", columns={"id": "text"})
    assert (table.rules["R"].failed, cells(tmp_path / "out/t.qvd")["id"][-1]) == (0, (None, "89"))
