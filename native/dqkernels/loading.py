"""Loads the kernels' machine code from a cache, through LLVM alone. Importing numba would take ten times as long."""

import contextlib
import ctypes
import functools
import hashlib
import logging
import marshal
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dqkernels.kernel import Kernel, symbol

log = logging.getLogger(__name__)
_lock = threading.Lock()
_HERE = Path(__file__).parent
_DIGEST = hashlib.sha256().digest_size


def entry(kernel: Kernel) -> Callable[..., Any]:
    if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
        with _lock:
            from dqkernels import compiling

            return compiling.dispatcher(kernel)
    return functools.partial(kernel.call, address(kernel.function))


def address(function: Callable[..., Any]) -> int:
    with _lock:
        return _engine().get_function_address(symbol(function))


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
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    for code in marshal.loads(_machine_code()):
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # arrays call on `allocation` until the very end
    return engine


def _machine_code() -> bytes:
    key = hashlib.sha256(repr((llvmlite.__version__, llvm.get_process_triple(), _processor())).encode())
    for source in sorted(_HERE.glob("*.py")):
        key.update(source.read_bytes())
    name = f"kernels-{key.hexdigest()[:32]}.bin"
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            if hashlib.sha256(stored[_DIGEST:]).digest() == stored[:_DIGEST]:  # not half written, and not damaged
                return stored[_DIGEST:]
    log.info("Compiling the kernels for this machine. This happens once and takes about 10 seconds.")
    code = marshal.dumps(_compile())
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(hashlib.sha256(code).digest() + code)
            return code
    log.warning("The kernels could not be cached; set NUMBA_CACHE_DIR to a folder that can be written.")
    return code


def _compile() -> list[bytes]:
    """In other processes: numba compiles on one core, and would leave this one 150 MB larger."""
    import subprocess
    import tempfile

    shares = min(os.cpu_count() or 1, 4)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(_HERE.parent), *sys.path]), "NUMBA_OPT": "0"}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{share}.o") for share in range(shares)]
        command = [sys.executable, "-P", "-m", "dqkernels.compiling"]
        jobs = [subprocess.Popen([*command, path], env=environment, stdin=subprocess.DEVNULL) for path in paths]
        if any([job.wait() for job in jobs]):  # noqa: C419 (wait for them all)
            raise RuntimeError("the kernels did not compile; the cause is printed above")
        return [path.read_bytes() for path in paths]


def _cache_folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
        return
    yield _HERE / "__pycache__"
    import platformdirs

    yield platformdirs.user_cache_path("dqengine", appauthor=False)
