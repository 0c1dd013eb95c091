# mypy: disable-error-code=empty-body
"""Machine operations that numba does not offer. Only kernels can call them: their code is in `lowering`."""

from typing import Any

from numpy.typing import NDArray


def word(data: NDArray[Any], at: int) -> int:
    """The 8 bytes at data[at], unaligned. Bytes past the end read as zero."""


def inner_word(data: NDArray[Any], at: int) -> int:
    """The same, where the caller knows that all 8 bytes are there."""


def put_word(data: NDArray[Any], at: int, value: int) -> None:
    """Store 8 bytes at data[at], unaligned. Bytes past the end are dropped."""


def stops(data: NDArray[Any], at: int, byte: int) -> int:
    """A bit for each of the 64 bytes from data[at] that is `byte`, CR or LF."""


def equal_bytes(data: NDArray[Any], at: int, byte: int) -> int:
    """A bit for each of the 64 bytes from data[at] that is `byte`. All 64 must be there."""


def equal_halves(words: NDArray[Any], at: int, half: int) -> int:
    """A bit for each half of the 8 words from words[at] that is `half`."""


def list_bits(out: NDArray[Any], at: int, bits_and_base: tuple[int, int]) -> None:
    """Store the positions of the set bits, plus a base, in 32-bit integers from out[at]. It may overwrite 64."""


def count_ones(value: int) -> int: ...


def ints_at(address: int, size: int) -> NDArray[Any]:
    """The array of 64-bit integers at an address. The caller of the kernel must keep it alive."""


def bytes_at(address: int, size: int) -> NDArray[Any]: ...


def bytes_equal_to(value: int, byte: int) -> int:
    """A word with 0xFF wherever `value` holds `byte`."""


def prefetch(array: NDArray[Any], at: int) -> None:
    """Ask for array[at] to be cached. Any index is safe."""


def trailing_zeros(value: int) -> int: ...


def shift_right(value: int, bits: int) -> int:
    """A logical shift, without the mix of signed and unsigned that numba would turn into a float."""


def wrapping_multiply(a: int, b: int) -> int:
    """numba's own signed product is undefined when it overflows."""


def truncated_quotient(a: int, b: int) -> int: ...


def as_float(bits: int) -> float: ...


def as_bits(number: float) -> int: ...


def checked_add(a: int, b: int) -> tuple[int, bool]:
    """The result, and whether it overflowed."""


def checked_subtract(a: int, b: int) -> tuple[int, bool]: ...


def checked_multiply(a: int, b: int) -> tuple[int, bool]: ...


def peek(address: int) -> int:
    """The 8 bytes at an address."""


def poke(address: int, value: int) -> None: ...


def add_atomically(address: int, value: int) -> None: ...


def or_atomically(array: NDArray[Any], at: int, bits: int) -> int:
    """Set bits in an array of 64-bit words that other threads share. Returns the word as it was."""


def swap_if(array: NDArray[Any], at: int, change: tuple[int, int]) -> bool:
    """In a shared array of 32-bit numbers, put change[1] at a place if it still holds change[0]. Says if it did."""


def call(address: int, arguments: tuple[int, ...]) -> int:
    """Call a C function that takes and returns 64-bit integers."""
