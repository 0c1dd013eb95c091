"""The shortcuts past counting and decoding, held against the cells that an independent reader gives."""

import collections
import random

import pytest

from dqengine import FileError
from dqengine.table import codes
from support import cells, flags, validate, write_qvd, write_raw_qvd


@pytest.mark.parametrize("block_rows", [16, 1 << 16])
@pytest.mark.parametrize("seed", range(12))
def test_symbols_in_any_order_with_some_unused(tmp_path, monkeypatch, seed, block_rows):
    monkeypatch.setattr(codes, "BLOCK_ROWS", block_rows)
    rng, fields, expected = random.Random(seed), [], {}
    for name in "abcd":
        rows = [rng.choice([None] * (seed % 2) + [rng.randrange(300)] * 9) for _ in range(1100)]
        symbols = [value for value in dict.fromkeys(rows) if value is not None]
        if name == "b":  # an unused one, perhaps the first or the last
            symbols.insert(rng.choice([0, len(symbols), rng.randrange(len(symbols))]), -1)
        if name == "c":
            symbols.insert(rng.randrange(len(symbols)), symbols.pop())
        stored = [0 if value is None else symbols.index(value) + 2 for value in rows]
        fields.append({"name": name, "symbols": [(v, str(v)) for v in symbols], "codes": stored, "bias": -2})
        expected[name] = rows
    rules = {f"{name}{least}": {"range": name, "min": least} for name in "abc" for least in (0, 9, 150)}
    rules["Orphan"] = {"exists": "b", "in": "t", "key": "c"}
    table = validate(write_raw_qvd(tmp_path / "t.qvd", fields), rules, out=tmp_path / "out")
    written = {name: [cell and cell[0] for cell in found] for name, found in cells(tmp_path / "out/t.qvd").items()}
    assert {name: written[name] for name in expected} == expected
    for name, rule in list(rules.items())[:-1]:
        values = expected[rule["range"]]
        assert written[f"DQ_{name}"] == [value is not None and value < rule["min"] for value in values]
        assert table.rules[name].skipped == values.count(None)
    assert table.rules["Orphan"].failing_keys == len({*expected["b"]} - {*expected["c"], None})


@pytest.mark.parametrize("least", [0, 2])
def test_a_code_past_the_symbols_is_met_whether_or_not_a_value_fails(tmp_path, least):
    field = {"name": "a", "symbols": [(1, None), (2, None)], "codes": [0, 1] * 400 + [200]}
    with pytest.raises(FileError, match="points to symbol 201 of 2"):
        validate(write_raw_qvd(tmp_path / "t.qvd", [field]), {"R": {"range": "a", "min": least}})


@pytest.mark.parametrize("times", [[127], [128], [300], [100, 100], [1] * 130])
def test_a_key_that_occurs_more_often_than_a_byte_counts(tmp_path, times):
    """Each of the `times` is of another symbol for the number 7."""
    symbols = [(7, "0" * n + "7") for n in range(len(times))] + [(n, None) for n in range(8, 600)]
    stored = [code for code, count in enumerate(times) for _ in range(count)] + list(range(len(times), len(symbols)))
    path = write_raw_qvd(tmp_path / "t.qvd", [{"name": "k", "symbols": symbols, "codes": stored}])
    table = validate(path, {"R": {"unique": "k", "size_as": "N"}})
    assert table.flagged()["N"].to_pylist() == [sum(times)] * sum(times) + [1] * 592


@pytest.mark.parametrize("odd", [(40, "040"), (40.0 + 1024, None), (0.5, "0.5"), (None, "40"), (-40, None), (99, None)])
def test_whole_numbers_are_compared_as_they_are_decoded(tmp_path, small_blocks, odd):
    symbols = [*((n, str(n)) for n in range(60)), odd, (60, None)]
    path = write_raw_qvd(tmp_path / "t.qvd", [{"name": "k", "symbols": symbols, "codes": list(range(62))}])
    keys = collections.Counter(text if number is None else number for number, text in symbols)
    assert flags(path, {"unique": "k"}) == [keys[text if number is None else number] > 1 for number, text in symbols]


@pytest.mark.parametrize("spelling", ["2026-01-31", "31.01.2026", "1/31/26", "Jan 2026"])
def test_a_stray_date_among_plain_decimals(tmp_path, spelling):
    path = write_qvd(tmp_path / "t.qvd", a=[(-1.5, "-1.5"), (2, "2.00"), (3, "3"), (46053, spelling)])
    assert flags(path, {"type": "a", "is": "number"}) == [0, 0, 0, 1]
