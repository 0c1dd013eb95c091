"""Describes Arrow's strings as spans, which `interning` explains, without copying them."""

from dqkernels.kernel import Int32s, Ints, OutInts, brief, kernel

_INLINE = 12  # a string view holds a text of up to this many bytes itself, after four bytes of length


@kernel
@brief
def spans_of_offsets(spans: OutInts, offsets: Int32s) -> None:
    for i in range(len(spans)):
        spans[i] = offsets[i] | (offsets[i + 1] - offsets[i]) << 32


@kernel
@brief
def spans_of_views(spans: OutInts, views: Ints) -> bool:
    """The spans point into the views themselves, so they are right only if all the texts are short. Returns that."""
    longest = 0
    for i in range(len(spans)):
        length = views[2 * i] & 0xFFFFFFFF
        spans[i], longest = 16 * i + 4 | length << 32, max(longest, length)
    return longest <= _INLINE
