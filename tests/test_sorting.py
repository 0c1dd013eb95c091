"""The parallel sort, and the rules that stand on it, across many slices and with any count of threads."""

import random
import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest

import dqengine
from dqengine.runtime import parallel
from dqengine.table import arrays, sorting


@pytest.fixture(params=[1, 2, 64])
def threads(request, monkeypatch, small_blocks):
    monkeypatch.setattr(arrays, "STEP", 32)
    monkeypatch.setattr(parallel, "STEP", 32)
    monkeypatch.setattr(parallel, "_FEW_ROWS", 0)
    return request.param


def checked(columns, rule, threads):
    ruleset = {"tables": {"t": {"rules": {"R": rule}}}}
    table = dqengine.validate(ruleset, {"t": pa.table(columns)}, threads=threads).tables["t"]
    return table.flagged()["DQ_R"].to_pylist(), table.rules["R"]


@pytest.mark.parametrize(("size", "bits"), [(0, 5), (20, 5), (900, 1), (900, 9), (900, 31), (900, 32), (900, 62)])
def test_pieces_are_in_order_and_keep_a_group_together(threads, size, bits):
    rng = np.random.default_rng(bits)
    keys = np.where(rng.random(size) < 0.2, -1, rng.integers(0, 1 << bits, size))
    with parallel.limited(threads):
        pieces = sorting.in_order(keys.__getitem__, size, bits, list, low_bits=bits // 2)
    assert [key for piece in pieces for key in piece] == sorted(keys[keys >= 0])
    groups = [group for piece in pieces for group in {key >> bits // 2 for key in piece}]
    assert len(groups) == len(set(groups))


@pytest.mark.parametrize(("groups", "values"), [(3, 400), (150, 3)])
def test_depends(threads, groups, values):
    rng = random.Random(groups)
    rows = [(rng.choice([None, *range(groups)]), rng.choice([None, *range(values)])) for _ in range(700)]
    votes = defaultdict(Counter)
    for group, value in rows:
        if None not in (group, value):
            votes[group][value] += 1
    leaders = {g: [v for v in counts if counts[v] == max(counts.values())] for g, counts in votes.items()}
    flags, result = checked(dict(zip("gv", zip(*rows, strict=True), strict=True)), {"depends": "v", "on": "g"}, threads)
    assert flags == [int(None not in (g, v) and leaders[g] != [v]) for g, v in rows]
    assert result.failing_keys == sum(len(counts) > 1 for counts in votes.values())


@pytest.mark.parametrize("by", [[], ["g"], ["g", "h"]], ids=str)
@pytest.mark.parametrize("starts", [[0], [0, 2**31, 2**40, 9 * 10**17]], ids=["close", "far"])
def test_sequences_of_codes(threads, by, starts):
    rng = random.Random(len(by))
    codes = [f"{rng.choice(['A-', 'é', 'B7/'])}{rng.choice(starts) + rng.randrange(90):03}" for _ in range(500)]
    columns = {"x": codes, "g": rng.choices([None, "p", "q"], k=500), "h": rng.choices([1, 2], k=500)}
    split = [re.fullmatch(r"(.*\D)(\d+)", code).groups() for code in codes]
    rows = [((series, *(columns[name][i] for name in by)), int(number)) for i, (series, number) in enumerate(split)]
    held = defaultdict(set)
    for group, number in rows:
        held[group].add(number)
    flags, _ = checked(columns, {"sequence": "x"} | ({"by": by} if by else {}), threads)
    assert flags == [int(n > min(held[group]) and n - 1 not in held[group]) for group, n in rows]


def test_a_code_must_end_in_a_number_and_be_of_one_line():
    assert checked({"x": ["A1", "A2", "A3x", "A\n3", "A3\n", "A"]}, {"sequence": "x"}, 1)[0] == [0, 0, 1, 1, 1, 1]
