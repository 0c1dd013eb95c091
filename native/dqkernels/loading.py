"""Loads the kernels' machine code from a cache, through LLVM alone. Importing numba would take ten times as long.

This route relies on details of Python, numba and LLVM. If any step of it fails, numba itself runs the kernels.
"""

import contextlib
import ctypes
import functools
import marshal
import os
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import source_hash
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dqkernels.kernel import LOADING, Kernel, can_pass_arrays, log, symbol

_HERE = Path(__file__).parent
_DIGEST = len(source_hash(b""))  # the hash that Python checks its own bytecode with; it needs no OpenSSL
_RETRY_SECONDS = 30 * 86_400  # a failure may have had a passing cause, such as a full disk
_COMPILE_SECONDS = 900


def entry(kernel: Kernel) -> Callable[..., Any]:
    with LOADING:
        if os.environ.get("NUMBA_BOUNDSCHECK") != "1" and (found := _in_object_file(kernel.function)):
            return functools.partial(kernel.call, found)
        from dqkernels import compiling

        return compiling.dispatcher(kernel)


def address(function: Callable[..., Any]) -> int:
    with LOADING:
        if found := _in_object_file(function):
            return found
        from dqkernels import compiling

        return compiling.callback(function).address


def _in_object_file(function: Callable[..., Any]) -> int:
    return engine.get_function_address(symbol(function)) if (engine := _engine()) else 0


def machine() -> llvm.TargetMachine:
    """This processor, with the settings that numba's own engine uses."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*_processor(), opt=3, reloc=reloc, codemodel="jitdefault", jit=True)


def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def _engine() -> llvm.ExecutionEngine | None:
    try:
        return linked(marshal.loads(_machine_code())) if can_pass_arrays() else None
    except Exception as error:
        log.debug("The kernels run through numba: %s", error)
        return None


def linked(object_files: list[bytes]) -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    for code in object_files:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # numpy may still free arrays through it as Python exits
    return engine


@functools.cache
def source_digest() -> str:
    return source_hash(b"".join(source.read_bytes() for source in sorted(_HERE.glob("*.py")))).hex()


def _file_name(suffix: str, *causes: object) -> str:
    key = source_digest(), llvmlite.__version__, llvm.get_process_triple(), _processor(), causes
    return f"kernels-{source_hash(repr(key).encode()).hex()}.{suffix}"


def _machine_code() -> bytes:
    name = _file_name("bin")
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            if source_hash(stored[_DIGEST:]) == stored[:_DIGEST]:  # not half written, and not damaged
                return stored[_DIGEST:]
    from importlib.metadata import version

    failure = _file_name("failed", sys.version, sys.executable, version("numba"))
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            if time.time() - (folder / failure).stat().st_mtime < _RETRY_SECONDS:
                raise RuntimeError(f"they failed to compile before; see {folder / failure}")
    log.info("Compiling the kernels for this machine. This happens once and takes about 10 seconds.")
    try:
        code = marshal.dumps(_compile())
    except Exception as error:
        record = _store(failure, f"{type(error).__name__}: {error}".encode(errors="replace"))
        advice = f" The cause is in {record}; delete that file to try again." if record else ""
        log.warning("The kernels will run through numba, which gives the same results but starts slower.%s", advice)
        raise
    _store(name, source_hash(code) + code)
    return code


def _store(name: str, content: bytes) -> Path | None:
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            return folder / name
    log.warning("The kernels could not be cached; set NUMBA_CACHE_DIR to a folder that can be written.")
    return None


def _compile() -> list[bytes]:
    """This uses other processes, because numba compiles on one core and would leave this process 150 MB larger."""
    import subprocess
    import tempfile

    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        raise RuntimeError(f"sys.executable is {sys.executable!r}, which may be a program that embeds Python")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": os.pathsep.join([str(_HERE.parent), *sys.path]), "NUMBA_OPT": "0"}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        paths, jobs = [Path(folder, f"{share}.o") for share in range(min(os.cpu_count() or 1, 4))], []
        printed = stack.enter_context(Path(folder, "log").open("a+", errors="replace"))
        for path in paths:
            command = [sys.executable, "-P", "-m", "dqkernels.compiling", str(path)]
            job = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed)
            jobs.append(stack.enter_context(job))
            stack.callback(job.kill)
        if status := next(filter(None, (job.wait(_COMPILE_SECONDS) for job in jobs)), 0):
            printed.seek(0)
            raise RuntimeError(f"the compiler exited with status {status}\n{printed.read()}")
        return [path.read_bytes() for path in paths]


def _cache_folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
        return
    yield _HERE / "__pycache__"
    import platformdirs

    yield platformdirs.user_cache_path("dqengine", appauthor=False)
