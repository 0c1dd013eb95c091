"""Compiles the kernels with numba, which nothing else imports.

usage: python -m dqkernels.compiling OBJECT_FILE    processes that write to one folder share the work
"""

import ast
import contextlib
import ctypes
import functools
import gc
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from dqkernels import loading, lowering
from dqkernels.kernel import C_FUNCTIONS, HELPERS, KERNELS, Buffer, Kernel, symbol


@functools.cache
def _register() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"dqkernels.{module.name}")
    for function in (*HELPERS, *C_FUNCTIONS, *(kernel.function for kernel in KERNELS)):
        with contextlib.suppress(Exception):  # this only adds speed, and it needs source code that a bundle may lack
            _index_unsigned(function)
        # numba names its cache files after the function, and would miss a change to a helper in another file.
        function.__qualname__ = f"{function.__name__}_{loading.source_digest()}"
    for function in HELPERS:
        register_jitable(forceinline=True, **lowering.OPTIONS)(function)


def _index_unsigned(function: Any) -> None:
    """Make every index unsigned. numba tests each signed index for being negative, which slows tight loops."""
    lines, first = inspect.getsourcelines(function)
    tree = ast.increment_lineno(ast.parse("".join(lines)), first - 1)
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice | ast.Tuple | ast.Constant):
            node.slice = ast.Call(ast.Name("_unsigned", ast.Load()), [node.slice], [])
    module = compile(ast.fix_missing_locations(tree), function.__code__.co_filename, "exec")
    function.__code__ = next(code for code in module.co_consts if getattr(code, "co_name", "") == function.__name__)
    function.__globals__["_unsigned"] = np.uint64


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, Buffer):
        return types.Array(numba.from_dtype(kind.dtype), 1, "C", readonly=not kind.written)
    return numba.typeof(kind())


def dispatcher(kernel: Kernel) -> Any:
    """The kernel as an ordinary numba function. Unlike an object file it can raise, so it can also check bounds."""
    signatures = [tuple(map(_numba_type, kernel.parameters))]
    return _cached(lambda cache: numba.njit(signatures, nogil=True, cache=cache, **lowering.OPTIONS)(kernel.function))


def callback(function: Any) -> Any:
    """A C function as an ordinary numba callback."""
    compiled = _cached(functools.partial(_c_entry, function))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(compiled))  # its caller keeps only the address
    return compiled


def _cached(build: Callable[[bool], Any]) -> Any:
    _register()
    if not numba.config.BOUNDSCHECK:  # numba's cache does not tell code with bounds checks from code without
        with contextlib.suppress(Exception):  # the cache is damaged, or no folder can be written
            return build(True)
    return build(False)


def machine_code(claims: Path) -> bytes:
    """An object file with a function for each kernel that no other process has claimed in this folder."""
    _register()
    machine, linked = loading.machine(), llvm.parse_assembly("")
    linked.triple, linked.data_layout = machine.triple, str(machine.target_data)
    entries = [(kernel.function, functools.partial(_entry, kernel)) for kernel in KERNELS]
    entries += [(function, functools.partial(_c_entry, function)) for function in C_FUNCTIONS]
    for function, compile_entry in entries:
        try:
            (claims / symbol(function)).mkdir()
        except FileExistsError:
            continue
        entry = compile_entry()
        module = llvm.parse_assembly(entry.inspect_llvm())
        module.triple, module.data_layout = linked.triple, linked.data_layout
        for defined in (*module.functions, *module.global_variables):
            if not defined.is_declaration:
                defined.linkage = "external" if defined.name == entry.native_name else "internal"
        module.get_function(entry.native_name).name = symbol(function)
        linked.link_in(module)
    # No kernel raises, so this also removes the wrappers' calls into numba's and Python's error handling.
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(linked, builder)
    if needed := [f.name for f in linked.functions if f.is_declaration and not f.name.startswith("llvm.")]:
        raise RuntimeError(f"a kernel calls {needed}, which would be missing without numba")
    return machine.emit_object(linked)


def _entry(kernel: Kernel) -> Any:
    """A C function that takes the kernel's arguments from a frame, and leaves its results there."""
    function = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **lowering.OPTIONS)(kernel.function)
    arguments, store = lowering.frame_reader(list(map(_numba_type, kernel.parameters))), lowering.store_results

    def entry(frame: Any) -> None:
        store(frame, function(*arguments(frame)))

    return numba.cfunc(types.void(types.CPointer(types.int64)), **lowering.OPTIONS)(entry)


def _c_entry(function: Any, cache: bool = False) -> Any:
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    return numba.cfunc(signature, cache=cache, **lowering.OPTIONS)(function)


if __name__ == "__main__":
    gc.set_threshold(200_000, 50, 50)  # by default, a sixth of the time goes to looking for garbage
    object_file = machine_code(Path(sys.argv[1]).parent)
    loading.linked([object_file])  # LLVM aborts on a file that it cannot load, so let that happen here and not in a run
    Path(sys.argv[1]).write_bytes(object_file)
