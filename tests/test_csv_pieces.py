"""A text file reads the same however it is cut into pieces, and however many threads share them."""

import csv
import gzip
import io
import random
import threading

import numpy as np
import pyarrow as pa
import pytest

import dqengine
import support
from dqengine import FileError
from dqengine.runtime import parallel
from dqengine.table.dictionary import Dictionary, look_up, spans_of
from dqengine.table.encoding import Encoder
from support import file_with

PLAIN = {"delimiter": ",", "header": 1, "totals": False}


@pytest.fixture
def pieces_of(monkeypatch):
    """Sets the bytes in a piece. Threads then share even a tiny file, and dictionaries soon stop looking."""
    monkeypatch.setattr("dqengine.io.csv.reader._TINY_BYTES", 0)
    monkeypatch.setattr("dqengine.table.dictionary._TRIALS", [(30, 0.8)])
    monkeypatch.setattr("dqengine.table.encoding._MANY_NEW", 2)
    return lambda size: monkeypatch.setattr("dqengine.io.csv.text.CHUNK", size)


def validate(source, rules, threads, **options):
    with parallel.limited(threads):
        return support.validate(source, rules, **options)


def written(rng, rows, **options):
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(text := io.StringIO(), quoting=quoting, **options).writerows(rows)
    return text.getvalue()


def random_rows(rng, count):
    parts = ["a", "bc", "é", "long enough text ", *rng.choice([[","], ['"'], ['"', ",", "\r\n", "x\r\ny"]])]
    return [
        [f"k{n}", *("".join(rng.choices(parts, k=rng.choice([0, 1, 1, 2, 7]))) for _ in range(3))] for n in range(count)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_pieces_give_the_rows_that_python_wrote(tmp_path, seed, pieces_of):
    rng = random.Random(seed)
    rows = random_rows(rng, 200)
    text = written(rng, [list("wxyz"), *rows]).encode(["utf-8", "utf-8-sig", "cp1252", "utf-16"][seed % 4])
    path = file_with(tmp_path, *(("t.csv", text) if seed % 3 else ("t.csv.gz", gzip.compress(text))))
    pieces_of(rng.choice([150, 700, 2000]))
    found = validate(path, {}, csv=PLAIN | {"verbatim": True}, threads=rng.choice([2, 64])).flagged()
    assert [[row[name] or "" for name in "wxyz"] for row in found.to_pylist()] == rows


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_file_gives_the_same_output_for_any_pieces_and_threads(tmp_path, seed, pieces_of):
    rng = random.Random(seed)
    damage = ["", "w,x,y,z", "# a remark", "1,2", "1,2,3,4,5", '1,12",b",c', '1, "a" ,b ,', ",,,", '"",,,']
    lines = [written(rng, [row], lineterminator="\r\n")[:-2] for row in random_rows(rng, 300)]
    lines[60:] = [rng.choice(damage) if rng.random() < 0.05 else line for line in lines[60:]]
    path = file_with(tmp_path, "t.csv", ["\n", "\r\n", "\r"][seed % 3].join(["w,x,y,z", *lines]).encode())
    outcomes = []
    for size, threads in [(1 << 20, 1), (900, 1), (900, 2), (200, 64)]:
        pieces_of(size)
        table = validate(path, {"R": {"unique": "x"}}, csv=PLAIN, threads=threads, out=tmp_path / "out")
        stored = (tmp_path / "out" / "t.qvd").read_bytes()
        outcomes.append((stored[stored.index(b"</QvdTableHeader>") :], sorted(table.notes)))
    assert "DQ_MalformedLine" in dqengine.read_qvd(tmp_path / "out" / "t.qvd").column_names
    assert outcomes == outcomes[:1] * 4


@pytest.mark.parametrize("threads", [1, 64])
def test_the_first_error_is_reported_and_none_past_the_limit(tmp_path, threads, pieces_of):
    sound = "1,Zoë\n".encode() * 12_000  # more than the sample from which the layout is found
    path = file_with(tmp_path, "t.csv", b"n,x\n" + sound * 2 + b"2,\xff\n" + sound + b'3,"\xfe\n' + sound)
    pieces_of(5000)
    with pytest.raises(FileError, match="line 24,002 is not utf-8"):
        validate(path, {"R": {"required": "x"}}, threads=threads)
    ruleset = {"tables": {"t": {"source": str(path), "rules": {"R": {"required": "x"}}}}}
    assert dqengine.validate(ruleset, threads=threads, limit=22_000).tables["t"].rows == 22_000


@pytest.mark.parametrize("threads", [1, 64])
def test_small_files_keep_their_order(tmp_path, threads, pieces_of):
    for file in range(12):
        file_with(tmp_path, f"t{file:02}.csv", "n,x\n" + "".join(f"{50 * file + n},v{n}\n" for n in range(50)))
    assert validate(tmp_path / "t*.csv", {}, threads=threads).flagged()["n"].to_pylist() == list(range(600))


def test_a_file_that_is_rewritten_between_two_pieces_is_refused(tmp_path, pieces_of, monkeypatch):
    path, add = file_with(tmp_path, "t.csv", "n,x\n" + "1,a\n" * 500), Encoder.add

    def rewrite_then_add(*arguments):
        path.write_text("n,x\n" + "22,b\n" * 500)
        add(*arguments)

    pieces_of(100)
    monkeypatch.setattr(Encoder, "add", rewrite_then_add)
    with pytest.raises(FileError, match="changed while it was being read"):
        validate(path, {"R": {"required": "x"}}, threads=2)


def test_row_numbers_may_outgrow_32_bits(tmp_path, pieces_of):
    numbers = [*range(1, 200), None, 2**31 - 1, *range(200, 300), 2**31, 10**14 - 1, *range(300, 400)]
    pieces_of(100)
    path = file_with(tmp_path, "t.csv", "n,x\n" + "".join(f"{n or ''},a\n" for n in numbers))
    assert validate(path, {}, threads=8).flagged()["n"].to_pylist() == numbers


def test_lookups_are_never_wrong_while_texts_are_added():
    texts = pa.array([f"{n}{'-' * (n % 15)}" for n in range(60_000)], pa.large_string())
    (data, spans), dictionary, wrong, done = spans_of(texts), Dictionary(), [], threading.Event()

    def look():
        while not done.is_set():
            look_up([dictionary], data, spans[:, None], [0], codes := np.full(len(spans), -1, np.int32))
            wrong.extend(np.flatnonzero((codes >= 0) & (codes != np.arange(len(codes)))))

    (reader := threading.Thread(target=look)).start()
    codes = np.concatenate([dictionary.add(data, part) for part in np.split(spans, 120)])
    done.set()
    reader.join()
    assert not wrong and codes.tolist() == list(range(len(texts)))
