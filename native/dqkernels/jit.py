"""Compiles each kernel once, for the one signature that its annotations give."""

import functools
import importlib
import logging
import pkgutil
import threading
from collections.abc import Callable
from typing import Annotated, Any, ParamSpec, TypeVar, get_args

import numpy as np
from numba import njit, types
from numba.core import event
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")

Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
Ints = Annotated[NDArray[np.int64], types.Array(types.int64, 1, "C", readonly=True)]
Floats = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
OutBytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
OutInt32s = Annotated[NDArray[np.int32], types.int32[::1]]
OutInts = Annotated[NDArray[np.int64], types.int64[::1]]
OutFloats = Annotated[NDArray[np.float64], types.float64[::1]]

_SCALARS = {int: types.int64, bool: types.boolean}
# Without numba's runtime, arrays are not reference-counted: faster calls and a much shorter compile.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

log = logging.getLogger(__name__)
_lock = threading.RLock()
_loaders: list[Callable[[], Any]] = []


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that only kernels call. It is inlined into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Mark an entry point. It is loaded from numba's cache on its first call."""
    annotations = [a for name, a in function.__annotations__.items() if name != "return"]
    signature = tuple(_SCALARS[a] if a in _SCALARS else get_args(a)[1] for a in annotations)

    @functools.cache
    def load() -> Any:
        try:
            dispatcher = njit(cache=True, **_OPTIONS)(function)
        except RuntimeError:  # neither the install nor the user's cache folder can be written
            dispatcher = njit(**_OPTIONS)(function)
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    loaded = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal loaded
        if loaded is None:
            loaded = _load_or_compile_all(load)
        return loaded(*args, **kwargs)

    _loaders.append(load)
    return call


class _Notice(event.Listener):  # type: ignore[misc]
    compiling = False

    def on_start(self, _: Any) -> None:
        if not self.compiling:
            log.info("Compiling the kernels for this machine. This happens once and takes about 10 seconds.")
        self.compiling = True

    def on_end(self, _: Any) -> None:
        pass


def _load_or_compile_all(load: Callable[[], Any]) -> Any:
    """One cache miss compiles every kernel, so that no later job is surprised by a wait."""
    with _lock, event.install_listener("numba:compile", _Notice()) as notice:
        dispatcher = load()
        if notice.compiling:
            for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
                importlib.import_module(f"{__package__}.{module.name}")
            for other in _loaders:
                other()
        return dispatcher
