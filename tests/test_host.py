"""A run works in whatever process hosts it, and leaves that process as it was."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow as pa
import pytest

import dqengine
from dqengine.engine import executors
from dqkernels import loading
from support import file_with

RULESET = {"tables": {"t": {"rules": {"R": {"require": "instr(b, 'x') AND a > 1"}}}}}
# Checks a frame, spills an array, and prints the flags, the array's sum and whether numba was imported.
JOB = """
import dqengine, numpy, pathlib
from dqengine.runtime import memory
result = dqengine.validate({"tables": {"t": {"rules": {"R": {"range": "a", "min": 2}}}}}, {"t": {"a": [1, 2, 0]}})
with memory.limited(256 << 20, pathlib.Path.cwd()):
    memory.expect(file_bytes=1 << 30)
    ones = numpy.ones(10_000_000)
    spilled = bool(memory.arenas.close_unused())
print([result.tables["t"].flagged()["DQ_R"].to_pylist(), int(ones.sum()), int(spilled), int("numba" in sys.modules)])
"""


def python(script, **environment):
    command = [sys.executable, "-c", f"import sys\n{script}"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=600)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    return json.loads(done.stdout), done.stderr


def test_kernels_usually_load_without_numba():
    assert python(JOB)[0] == [[1, 0, 1], 10_000_000, 1, 0]


@pytest.mark.skipif(os.name == "nt", reason="the broken compiler is a shell script")
def test_numba_runs_the_kernels_when_object_files_fail(tmp_path):
    cache, calls = tmp_path / "cache", tmp_path / "calls"
    compiler = file_with(tmp_path, "python3", f"#!/bin/sh\necho >> '{calls}'\necho 'LLVM ERROR' >&2\nkill -ABRT $$\n")
    compiler.chmod(0o755)

    def run(breakage):
        found, printed = python(f"{breakage}\n{JOB}", NUMBA_CACHE_DIR=str(cache))
        assert found == [[1, 0, 1], 10_000_000, 1, 1]
        return printed

    assert "will run through numba" in run(f"sys.executable = {str(compiler)!r}")
    (record,) = cache.glob("*.failed")
    assert "LLVM ERROR" in record.read_text()
    calls.unlink()
    compiled = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}
    assert (run(f"sys.executable = {str(compiler)!r}"), calls.exists()) == ("", False)  # no second attempt
    assert compiled == {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")} != {}

    run("sys.executable = None")
    run(f"import tempfile; tempfile.tempdir = {str(tmp_path / 'gone')!r}")
    for path in Path(loading.__file__).parent.glob("__pycache__/kernels-*.bin"):  # sound code, which will not load
        shutil.copy(path, cache)
    run("import llvmlite.binding as llvm; del llvm.ObjectFileRef")


def test_runs_in_two_threads_leave_arrows_threads_alone():
    pa.array([1])  # Arrow imports pandas now, and not while the threads race
    before, seen, turns = pa.cpu_count(), [], threading.Barrier(2, timeout=60)

    class Frame:
        def __arrow_c_stream__(self, requested_schema=None):
            turns.wait()  # both runs are under way
            seen.append(pa.cpu_count())
            return pa.table({"a": [1], "b": ["x"]}).__arrow_c_stream__(requested_schema)

    def run():
        dqengine.validate(RULESET, {"t": Frame()}, threads=before + 1)

    both = [threading.Thread(target=run) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, both))
    assert [*seen, pa.cpu_count()] == [before] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_child_forked_during_a_run_can_run():
    script = f"""
import os, signal, threading, time, numpy, pandas
from dqengine import validate
def failed(rows):
    frame = {{"a": numpy.arange(rows), "b": [f"x{{n}}" for n in range(rows)]}}
    return validate({RULESET!r}, {{"t": frame}}, threads=2).tables["t"].rules["R"].failed
def keep_running():
    while len(statuses) < 8:
        counts.add(failed(100_000))
statuses, counts = [], set()
(thread := threading.Thread(target=keep_running)).start()
while len(statuses) < 8:
    time.sleep(0.03)
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(failed(10))
    statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
thread.join()
print([*statuses, *counts])
"""
    assert python(script)[0] == [2] * 9


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_child_forked_while_a_model_is_first_used_can_run():
    script = f"""
import os, signal, threading, time, pydantic
from dqengine import validate
class Slow(pydantic.BaseModel, defer_build=True):
    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        begun.set()
        time.sleep(0.2)
        return handler(source)
begun = threading.Event()
threading.Thread(target=Slow).start()
begun.wait()
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(validate({RULESET!r}, {{"t": {{"a": [1, 2], "b": ["x", "x"]}}}}).tables["t"].rules["R"].failed)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert python(script)[0] == 1


def _times_out():
    raise TimeoutError("the share did not answer")


def test_a_task_that_times_out_fails_the_run():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0") as client,
        pytest.raises(dqengine.FileError, match="TimeoutError: the share did not answer"),
    ):
        list(executors.Dask(client, None, None).run([_times_out], 0, 0))
