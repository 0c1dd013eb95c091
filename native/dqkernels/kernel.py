"""How a kernel is declared and called."""

import ctypes
import functools
import logging
import struct
import threading
import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")

log = logging.getLogger("dqkernels")
LOADING = threading.RLock()  # held while LLVM or numba works


class Buffer(NamedTuple):
    """A contiguous array of one dimension."""

    dtype: np.dtype[Any]
    written: bool


Bytes = Annotated[NDArray[np.uint8], Buffer(np.dtype(np.uint8), False)]
Ints = Annotated[NDArray[np.int64], Buffer(np.dtype(np.int64), False)]
Floats = Annotated[NDArray[np.float64], Buffer(np.dtype(np.float64), False)]
Int32s = Annotated[NDArray[np.int32], Buffer(np.dtype(np.int32), False)]
OutBytes = Annotated[NDArray[np.uint8], Buffer(np.dtype(np.uint8), True)]
OutInt32s = Annotated[NDArray[np.int32], Buffer(np.dtype(np.int32), True)]
OutInts = Annotated[NDArray[np.int64], Buffer(np.dtype(np.int64), True)]
OutFloats = Annotated[NDArray[np.float64], Buffer(np.dtype(np.float64), True)]

_FORMATS = {int: "q", float: "d", bool: "?7x"}
# numpy's ABI puts an array's address first in its object. Reading it there takes a tenth of the time of `.ctypes`.
_DATA, _pointer_at = object.__basicsize__, ctypes.c_void_p.from_address


@functools.cache
def _code(address: int, keeps_gil: bool) -> Callable[[Any], None]:
    return (ctypes.PYFUNCTYPE if keeps_gil else ctypes.CFUNCTYPE)(None, ctypes.c_void_p)(address)


def can_pass_arrays() -> bool:
    """Whether this numpy and this Python keep an array's address where `Kernel.call` looks for it."""
    probe = np.empty(1)
    return _pointer_at(id(probe) + _DATA).value == probe.ctypes.data


def symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__.replace('.', '_')}_{function.__name__}"


class Kernel:
    """A compiled function. Its machine code takes one argument, a frame of 8-byte slots.

    An array fills two slots, with its address and its length. The results overwrite the first slots.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, symbol(function)
        *parameters, returns = function.__annotations__.values()
        self.parameters: list[Any] = [kind if kind in _FORMATS else typing.get_args(kind)[1] for kind in parameters]
        self.results: tuple[type, ...] = typing.get_args(returns) or ((returns,) if returns else ())
        self._unpack = struct.Struct("=" + "".join(_FORMATS[kind] for kind in self.results)).unpack_from
        slots = len(self.parameters) + sum(isinstance(kind, Buffer) for kind in self.parameters)
        self._frame = ctypes.c_int64 * max(slots, len(self.results))
        self.run: Callable[..., Any] = self._load

    def _load(self, *arguments: Any) -> Any:
        from dqkernels import loading

        self.run = loading.entry(self)
        return self.run(*arguments)

    def call(self, address: int, *arguments: Any) -> Any:
        slots = []
        for kind, given in zip(self.parameters, arguments, strict=True):
            if not isinstance(kind, Buffer):
                slots.append(int(given))
                continue
            flags = given.flags
            if given.dtype != kind.dtype or given.ndim != 1 or not flags.c_contiguous or kind.written > flags.writeable:
                raise TypeError(f"{self.name} needs {kind}, but got {given.dtype} with {flags}")
            slots += _pointer_at(id(given) + _DATA).value or 0, len(given)
        frame = self._frame(*slots)
        _code(address, self.function in _BRIEF and len(arguments[0]) < _FEW)(frame)
        results = self._unpack(frame)
        return results if len(results) > 1 else results[0] if results else None


KERNELS: list[Kernel] = []
C_FUNCTIONS: list[Callable[..., int]] = []
HELPERS: list[Callable[..., Any]] = []
_BRIEF: set[Callable[..., Any]] = set()
_FEW = 1 << 10


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Mark an entry point. Its annotations give the one signature that it is compiled for."""
    KERNELS.append(declared := Kernel(function))
    return functools.wraps(function)(lambda *arguments: declared.run(*arguments))  # type: ignore[return-value]


def brief(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a kernel that is quick when its first array is short. It then keeps the GIL, which is slow to hand over."""
    _BRIEF.add(function)
    return function


def c_function(function: Callable[P, int]) -> Callable[P, int]:
    """Mark a function that C code calls with 64-bit integers. `loading.address` gives its address."""
    C_FUNCTIONS.append(function)
    return function


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that only kernels call. It is inlined into them."""
    HELPERS.append(function)
    return function
