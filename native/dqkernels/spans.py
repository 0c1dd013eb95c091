"""Helpers on runs of bytes, a word at a time."""

from dqkernels.intrinsics import inner_word, prefetch, put_word, word
from dqkernels.kernel import Bytes, Ints, OutBytes, helper, kernel


@helper
def head(data: Bytes, at: int, length: int) -> int:
    """The first `length` bytes at data[at], at most 8, as a word."""
    return word(data, at) & (-1 if length >= 8 else (1 << 8 * length) - 1)


@helper
def copy(source: Bytes, start: int, length: int, target: OutBytes, at: int) -> None:
    """Copy a run. Up to 7 bytes after it are overwritten too, so the target must be filled from left to right."""
    done = 0
    while done < length:
        put_word(target, at + done, word(source, start + done))
        done += 8


@helper
def same(a: Bytes, at: int, b: Bytes, to: int, length: int) -> bool:
    if length < 8:
        return head(a, at, length) == head(b, to, length)
    done, differ = 0, inner_word(a, at + length - 8) ^ inner_word(b, to + length - 8)
    while done < length - 8:
        differ, done = differ | inner_word(a, at + done) ^ inner_word(b, to + done), done + 8
    return differ == 0


@kernel
def gather_spans(heap: Bytes, starts: Ints, offsets: Ints, out: OutBytes) -> None:
    """Copy runs from `starts` to `offsets`, which also give their lengths."""
    for i in range(len(starts)):
        prefetch(heap, starts[min(i + 32, len(starts) - 1)])
        prefetch(heap, starts[min(i + 32, len(starts) - 1)] + 24)
        copy(heap, starts[i], offsets[i + 1] - offsets[i], out, offsets[i])
