"""Helpers on runs of bytes, a word at a time."""

from dqkernels.intrinsics import put_word, word
from dqkernels.jit import Bytes, OutBytes, helper


@helper
def head(data: Bytes, at: int, length: int) -> int:
    """The first `length` bytes at data[at], at most 8, as a word."""
    return word(data, at) & (-1 if length >= 8 else (1 << 8 * length) - 1)


@helper
def copy(source: Bytes, start: int, length: int, target: OutBytes, at: int) -> None:
    """Copy a run, and up to 7 bytes after it: fill the target from left to right."""
    done = 0
    while done < length:
        put_word(target, at + done, word(source, start + done))
        done += 8
