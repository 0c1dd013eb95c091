"""What each of Arrow's types is as Qlik's values. No digit is lost: what a double cannot hold stays in the text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.errors import FileError
from dqengine.io import arrow_times
from dqengine.runtime import parallel
from dqengine.runtime.parallel import once
from dqengine.table import arrays, display, nesting, parsing
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.values import DECIMALS, FINE, LONG, LONG_FROM, Held, Values

_SAFE_DIGITS = 15  # decimals of this many digits never share a double
_EXACT_POWERS = 22  # a double holds the powers of ten up to this one
_DECIMALS = {4: pa.decimal32, 8: pa.decimal64, 16: pa.decimal128, 32: pa.decimal256}


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def holds_text(kind: pa.DataType) -> bool:
    return is_text(kind.value_type if pa.types.is_dictionary(kind) else kind)


def unwrapped(array: pa.Array) -> pa.Array:
    """The values that runs, a dictionary or an extension type stand for."""
    kind = array.type
    if pa.types.is_run_end_encoded(kind) or pa.types.is_dictionary(kind):
        return unwrapped(nesting.decoded(array))
    if not isinstance(kind, pa.BaseExtensionType) or kind.extension_name == "arrow.uuid":
        return array
    return array.storage.cast(pa.bool_()) if kind.extension_name == "arrow.bool8" else unwrapped(array.storage)


def of(given: pa.Array | pa.ChunkedArray, zone: str) -> Values:
    chunked, types = pa.chunked_array(map(unwrapped, arrays.chunks(given))), pa.types
    kind = chunked.type
    if types.is_union(kind):
        return Held(texts=arrays.stitched((_spell_union(chunk, zone) for chunk in chunked.chunks), len(given)))
    if not (types.is_primitive(kind) or types.is_decimal(kind) or types.is_null(kind) or is_text(kind)):
        return Held(texts=_as_duckdb_prints(chunked, zone))
    array = arrays.whole(chunked)
    if types.is_null(kind) or is_text(kind):
        return Held(texts=arrays.to_texts(array))
    if types.is_boolean(kind):
        truths = Held(_floats(array), arrays.to_texts(array))
        truths.spelled_freely = False
        return truths
    if types.is_integer(kind):
        numbers = _floats(array)
        if max(-(values := Held(numbers)).extent[0], values.extent[1]) < LONG_FROM:
            return values
        long = np.abs(numbers) >= LONG_FROM
        return Held(numbers, arrays.only(arrays.to_texts(array), long), long * np.uint8(LONG))
    if types.is_floating(kind):
        return Held(_floats(array), traits=np.broadcast_to(np.uint8(DECIMALS), len(array)))
    if types.is_decimal(kind):
        return _amounts(array) or _decimals(array)
    return Held(texts=arrow_times.spell_intervals(array)) if types.is_interval(kind) else arrow_times.of(array, zone)


def _floats(array: pa.Array) -> Array:
    """A float32's 0.1 means 0.1, which its shortest spelling recovers."""
    if array.type == pa.float64() and not array.null_count:
        return array.to_numpy()

    def floats(part: slice) -> Array:
        if array.type == pa.float16():  # Arrow spells these with too many digits
            distinct, places = np.unique(array[part].to_numpy(zero_copy_only=False), return_inverse=True)
            return distinct.astype(str).astype(np.float64)[places]
        some = arrays.to_texts(array[part]) if array.type == pa.float32() else array[part]
        return some.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    return arrays.computed(floats, len(array))


class _Amounts(Values):
    """Decimals that a double holds without loss. They are spelled only when their texts are asked for."""

    spelled_freely = False

    def __init__(self, array: pa.Array, numbers: Array) -> None:
        super().__init__(len(array))
        self.array, self.__dict__["numbers"] = array, numbers

    @once
    def has_text(self) -> Mask:
        return self.has_number

    @once
    def texts(self) -> Texts:
        return arrays.built(lambda part: _spell_decimals(self.array[part]), self.size)

    @once
    def traits(self) -> Array:
        return self.has_number * np.uint8(DECIMALS if self.array.type.scale else 0)

    def take(self, indices: Array) -> Values:
        stored = arrays.stored(self.array, f"V{self.array.type.byte_width}")
        data = [arrays.pack(self.has_number[indices]), stored[indices].view(np.uint8)]
        taken = pa.Array.from_buffers(self.array.type, len(indices), list(map(pa.py_buffer, data)))
        return _Amounts(taken, self.numbers[indices])


def _amounts(array: pa.Array) -> Values | None:
    """None if a decimal has too many digits."""
    kind = array.type
    if not 0 <= kind.scale <= _EXACT_POWERS:
        return None
    words = arrays.stored(array, f"V{kind.byte_width}").view(f"i{min(kind.byte_width, 8)}")
    words, numbers = words.reshape(len(array), max(kind.byte_width // 8, 1)), np.empty(len(array))

    def convert(part: slice) -> bool:
        units, absent = words[part, 0], ~arrays.present(array[part])
        fits = (np.abs(units.astype(np.float64)) < LONG_FROM) & (words[part, 1:] == -1 * (units < 0)[:, None]).all(1)
        np.divide(units, 10.0**kind.scale, out=numbers[part])
        numbers[part][absent] = np.nan
        return bool((fits | absent).all())

    return _Amounts(array, numbers) if all(parallel.in_slices(convert, len(array))) else None


def _decimals(array: pa.Array) -> Values:
    texts = arrays.built(lambda part: _spell_decimals(array[part]), len(array))
    numbers, shows, _ = parsing.parse_numbers(texts)
    traits = shows & (DECIMALS | LONG)
    if array.type.scale <= 0 or not (np.abs(numbers) >= LONG_FROM / 10.0**array.type.scale).any():
        return Held(numbers, texts, traits)
    # A value that goes by its text loses its trailing zeros, so that it is the same key at any scale.
    long = np.abs(numbers) >= LONG_FROM
    whole = arrays.computed(lambda part: _ends_with_point(texts[part]), len(texts)) if long.any() else long
    fine = arrays.computed(lambda part: _is_fine(texts[part], numbers[part]), len(texts)) & ~(long := long & whole)
    if (exact := long | fine).any():
        chosen = arrays.those(texts, exact)
        texts = arrays.put(texts, exact, arrays.built(lambda part: _trimmed(chosen[part]), len(chosen)))
        traits[long], traits[fine] = LONG, DECIMALS | FINE
    return Held(numbers, texts, traits)


def _spell_decimals(array: pa.Array) -> Texts:
    """Every digit of the scale, and never an exponent, which Arrow would use for 0E-10."""
    kind = array.type
    if 0 <= kind.scale <= 6:
        return arrays.to_texts(array)
    units = arrays.to_texts(array.view(_DECIMALS[kind.byte_width](kind.precision, 0)))
    if kind.scale < 0:
        return pc.if_else(pc.equal(units, "0"), units, arrays.join(units, "0" * -kind.scale))
    digits = pc.ascii_lpad(pc.ascii_ltrim(units, "-"), kind.scale + 1, "0")
    unsigned = pc.binary_replace_slice(digits, -kind.scale, -kind.scale, ".")
    return pc.if_else(pc.starts_with(units, "-"), arrays.join("-", unsigned), unsigned)


def _trimmed(texts: Texts) -> Texts:
    return pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")


def _ends_with_point(texts: Texts) -> Array:
    return arrays.to_mask(pc.ends_with(pc.ascii_rtrim(texts, "0"), "."))


def _is_fine(texts: Texts, numbers: Array) -> Array:
    """Which decimals are not what their double reads back as. 0.30000000000000004 is, and so remains that number."""
    fine = arrays.to_mask(pc.greater(pc.binary_length(pc.ascii_trim(texts, "-0.")), _SAFE_DIGITS))
    if fine.any():
        shortest = pc.replace_substring_regex(display.plain(numbers[fine]), "e.*", "")
        fine[fine] = arrays.differ(_significant(texts.filter(fine)), _significant(shortest))
    return fine


def _significant(texts: Texts) -> Texts:
    return pc.ascii_trim(pc.replace_substring(texts, ".", ""), "-0")


def _spell_union(array: pa.Array, zone: str) -> Texts:
    kind, (codes, places) = array.type, nesting.union_places(array)
    members = [of(array.field(i), zone).spellings for i in range(kind.num_fields)]
    starts = np.zeros(128, np.int64)
    starts[kind.type_codes] = np.cumsum([0, *map(len, members[:-1])])
    return arrays.take(pa.concat_arrays(members), starts[codes] + places)


def _duckdb_would_alter(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_temporal(kind) or types.is_decimal(kind) or types.is_float16(kind) or types.is_union(kind)


def _as_duckdb_prints(array: pa.ChunkedArray, zone: str) -> Texts:
    """Lists, structs, bytes and the like have no counterpart in Qlik but their text."""
    import duckdb

    printable = pa.chunked_array(
        nesting.replaced(chunk, _duckdb_would_alter, lambda part: of(part, zone).spellings) for chunk in array.chunks
    )
    try:
        with duckdb.connect() as connection:
            printed = connection.from_arrow(pa.table({"v": printable})).project("v::VARCHAR").to_arrow_table()
    except duckdb.Error as error:
        raise FileError(f"a column of type {array.type} cannot be read; cast it to text first") from error
    return arrays.stitched(map(arrays.to_texts, printed.column(0).chunks), len(array))
