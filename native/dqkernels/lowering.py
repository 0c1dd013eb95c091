"""The LLVM code behind `intrinsics`."""

import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, overload, type_callable

from dqkernels import intrinsics

# Without numba's runtime, arrays are not reference-counted, and the machine code depends on nothing of numba's.
OPTIONS = {"error_model": "numpy", "_nrt": False}

_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_PAIR = types.UniTuple(types.int64, 2)


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into the intrinsic of its name. A parameter given as None is any array."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *unpacked) or context.get_dummy_value()

        def typed(*given: Any) -> Any:
            return result(*(wanted or kind for wanted, kind in zip(parameters, given, strict=True))), generate

        operation: Any
        # numba reads these functions' signatures, so each arity needs its own.
        typer, chooser = {
            1: (lambda _, a: typed(a), lambda a: lambda a: operation(a)),
            2: (lambda _, a, b: typed(a, b), lambda a, b: lambda a, b: operation(a, b)),
            3: (lambda _, a, b, c: typed(a, b, c), lambda a, b, c: lambda a, b, c: operation(a, b, c)),
        }[len(parameters)]
        operation = intrinsic(typer)
        overload(getattr(intrinsics, emit.__name__), jit_options={"forceinline": True, **OPTIONS})(chooser)
        return operation

    return define


def _within(builder: Any, data: Any, at: Any, size: int = 8) -> tuple[Any, Any, Any]:
    """The address of data[at], whether at least `size` bytes are left from there, and how many are left."""
    left = builder.sub(data.nitems, at)
    whole = builder.icmp_signed(">=", left, _I64(size))
    some = builder.select(builder.icmp_signed(">", left, _I64(0)), left, _I64(0))
    return builder.gep(data.data, [at]), whole, some


def _load(builder: Any, data: Any, at: Any, kind: Any, size: int) -> Any:
    address, whole, some = _within(builder, data, at, size)
    spare = cgutils.alloca_once(builder, kind)
    with builder.if_else(whole, likely=True) as (inside, edge):
        with inside:
            direct, direct_block = builder.load(builder.bitcast(address, kind.as_pointer()), align=1), builder.block
        with edge:
            builder.store(kind(None), spare)
            cgutils.raw_memcpy(builder, spare, address, some, 1)
            padded, padded_block = builder.load(spare), builder.block
    value = builder.phi(kind)
    value.add_incoming(direct, direct_block)
    value.add_incoming(padded, padded_block)
    return value


@_operation(types.int64, None, types.int64)
def word(builder: Any, data: Any, at: Any) -> Any:
    return _load(builder, data, at, _I64, 8)


@_operation(types.int64, None, types.int64)
def inner_word(builder: Any, data: Any, at: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data.data, [at]), _I64.as_pointer()), align=1)


@_operation(types.int64, None, types.int64, types.int64)
def stops(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    lanes = ir.VectorType(_I8, 64)
    chunk = _load(builder, data, at, lanes, 64)
    found = builder.icmp_unsigned("==", chunk, _repeated(builder, byte, _I8, 64))
    for line_break in (10, 13):
        found = builder.or_(found, builder.icmp_unsigned("==", chunk, lanes([line_break] * 64)))
    return builder.bitcast(found, _I64)


def _lanes_at(builder: Any, array: Any, at: Any, lanes: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [at]), lanes.as_pointer())


def _repeated(builder: Any, value: Any, kind: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(kind, count)(None), builder.trunc(value, kind), _I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_I32, count)(None))


@_operation(types.int64, None, types.int64, types.int64)
def equal_bytes(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    chunk = builder.load(_lanes_at(builder, data, at, ir.VectorType(_I8, 64)), align=1)
    return builder.bitcast(builder.icmp_unsigned("==", chunk, _repeated(builder, byte, _I8, 64)), _I64)


@_operation(types.int64, None, types.int64, types.int64)
def equal_halves(builder: Any, words: Any, at: Any, half: Any) -> Any:
    lanes, wanted = ir.VectorType(_I32, 16), _repeated(builder, half, _I32, 16)
    equal = builder.icmp_unsigned("==", builder.load(_lanes_at(builder, words, at, lanes), align=8), wanted)
    return builder.zext(builder.bitcast(equal, _I16), _I64)


@_operation(types.void, None, types.int64, _PAIR)
def list_bits(builder: Any, out: Any, at: Any, bits_and_base: Any) -> None:
    """A table gives the positions for each byte of the bits, so there is no branch."""
    bits, base = cgutils.unpack_tuple(builder, bits_and_base)
    narrow, wide = ir.VectorType(_I8, 8), ir.VectorType(_I32, 8)
    positions = [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)]
    name = builder.module.get_unique_name("positions")
    table = cgutils.global_constant(builder.module, name, ir.ArrayType(narrow, 256)(list(map(narrow, positions))))
    bases = _repeated(builder, base, _I32, 8)
    for shift in range(0, 64, 8):
        byte = builder.and_(builder.lshr(bits, _I64(shift)), _I64(255))
        found = builder.zext(builder.load(builder.gep(table, [_I64(0), byte]), align=1), wide)
        builder.store(builder.add(found, bases), _lanes_at(builder, out, at, wide), align=4)
        at, bases = builder.add(at, builder.ctpop(byte)), builder.add(bases, wide([8] * 8))


@_operation(types.int64, types.int64)
def count_ones(builder: Any, value: Any) -> Any:
    return builder.ctpop(value)


@_operation(types.void, None, types.int64, types.int64)
def put_word(builder: Any, data: Any, at: Any, value: Any) -> None:
    address, whole, some = _within(builder, data, at)
    spare = cgutils.alloca_once(builder, _I64)
    with builder.if_else(whole, likely=True) as (inside, edge):
        with inside:
            builder.store(value, builder.bitcast(address, _I64.as_pointer()), align=1)
        with edge:
            builder.store(value, spare)
            cgutils.raw_memcpy(builder, address, spare, some, 1)


@_operation(types.void, None, types.int64)
def prefetch(builder: Any, array: Any, at: Any) -> None:
    address = builder.bitcast(builder.gep(array.data, [at]), _I8.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(0), _I32(3), _I32(1)])


@_operation(types.int64, types.int64)
def trailing_zeros(builder: Any, value: Any) -> Any:
    return builder.cttz(value, ir.IntType(1)(0))


@_operation(types.int64, types.int64, types.int64)
def shift_right(builder: Any, value: Any, bits: Any) -> Any:
    return builder.lshr(value, bits)


@_operation(types.int64, types.int64, types.int64)
def wrapping_multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.mul(a, b)


@_operation(types.int64, types.int64, types.int64)
def truncated_quotient(builder: Any, a: Any, b: Any) -> Any:
    return builder.sdiv(a, b)


@_operation(types.float64, types.int64)
def as_float(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, ir.DoubleType())


@_operation(types.int64, types.float64)
def as_bits(builder: Any, number: Any) -> Any:
    return builder.bitcast(number, _I64)


_CHECKED = types.Tuple((types.int64, types.boolean))


@_operation(_CHECKED, types.int64, types.int64)
def checked_add(builder: Any, a: Any, b: Any) -> Any:
    return builder.sadd_with_overflow(a, b)


@_operation(_CHECKED, types.int64, types.int64)
def checked_subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.ssub_with_overflow(a, b)


@_operation(_CHECKED, types.int64, types.int64)
def checked_multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.smul_with_overflow(a, b)


@_operation(types.int64, types.int64, types.int64)
def bytes_equal_to(builder: Any, value: Any, byte: Any) -> Any:
    lanes = ir.VectorType(_I8, 8)
    repeated = builder.mul(byte, _I64(0x0101010101010101))
    equal = builder.icmp_unsigned("==", builder.bitcast(value, lanes), builder.bitcast(repeated, lanes))
    return builder.bitcast(builder.sext(equal, lanes), _I64)


@_operation(types.int64, types.int64)
def peek(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _I64.as_pointer()))


@_operation(types.void, types.int64, types.int64)
def poke(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, _I64.as_pointer()))


@_operation(types.void, types.int64, types.int64)
def add_atomically(builder: Any, address: Any, value: Any) -> None:
    builder.atomic_rmw("add", builder.inttoptr(address, _I64.as_pointer()), value, "seq_cst")


@_operation(types.int64, None, types.int64, types.int64)
def or_atomically(builder: Any, array: Any, at: Any, bits: Any) -> Any:
    return builder.atomic_rmw("or", builder.gep(array.data, [at]), bits, "monotonic")


@_operation(types.boolean, None, types.int64, types.UniTuple(types.int64, 2))
def swap_if(builder: Any, array: Any, at: Any, change: Any) -> Any:
    old, new = (builder.trunc(value, _I32) for value in cgutils.unpack_tuple(builder, change))
    return builder.extract_value(builder.cmpxchg(builder.gep(array.data, [at]), old, new, "monotonic"), 1)


@_operation(types.int64, types.int64, None)
def call(builder: Any, address: Any, arguments: Any) -> Any:
    words = cgutils.unpack_tuple(builder, arguments)
    return builder.call(builder.inttoptr(address, ir.FunctionType(_I64, [_I64] * len(words)).as_pointer()), words)


def _array(context: Any, builder: Any, kind: Any, address: Any, size: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    array.data, array.nitems = builder.inttoptr(address, array.data.type), size
    array.itemsize = _I64(kind.dtype.bitwidth // 8)
    array.shape, array.strides = (cgutils.pack_array(builder, [n]) for n in (array.nitems, array.itemsize))
    return array._getvalue()


def _define_array_at(function: Callable[..., Any], item: Any) -> None:
    """An overload may not return an array, so this goes to numba's lower level."""
    kind = types.Array(item, 1, "C")
    type_callable(function)(lambda _: lambda address, size: kind)
    lower_builtin(function, types.int64, types.int64)(
        lambda context, builder, _, values: _array(context, builder, kind, *values)
    )


_define_array_at(intrinsics.ints_at, types.int64)
_define_array_at(intrinsics.bytes_at, types.uint8)


def frame_reader(parameters: list[Any]) -> Any:
    """An intrinsic that gives a frame's slots as a tuple of these types."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slots = (builder.load(builder.gep(values[0], [_I64(slot)])) for slot in itertools.count())
        arguments = []
        for kind in parameters:
            if isinstance(kind, types.Array):
                arguments.append(_array(context, builder, kind, next(slots), next(slots)))
            else:
                arguments.append(context.cast(builder, next(slots), types.int64, kind))
        return context.make_tuple(builder, signature.return_type, arguments)

    return intrinsic(lambda _, frame: (types.Tuple(parameters)(frame), generate))


@intrinsic  # type: ignore[untyped-decorator]
def store_results(_: Any, frame: Any, results: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        several = isinstance(results, types.BaseTuple)
        found = cgutils.unpack_tuple(builder, values[1]) if several else [] if results == types.none else [values[1]]
        for slot, value in enumerate(found):
            bits = builder.bitcast(value, _I64) if value.type == ir.DoubleType() else builder.zext(value, _I64)
            builder.store(bits, builder.gep(values[0], [_I64(slot)]))
        return context.get_dummy_value()

    return types.void(frame, results), generate
