"""An allocator for numpy's arrays that counts them, and asks where to put those that pass a mark.

It is compiled because numpy frees arrays while exceptions are in flight, when no Python function may run.
"""

from dqkernels.intrinsics import add_atomically, call, peek, poke
from dqkernels.kernel import c_function, helper

# The offsets of the state's words. The last four are numpy's own allocator.
HELD, MARK, ASK, CONTEXT, MALLOC, CALLOC, FREE = range(0, 56, 8)
HEADER = 16  # before each array: its size with this header, and the address of the count that it belongs to
SMALL = 1 << 15
REFUSED = -1


@helper
def _allocate(state: int, size: int, zeroed: int) -> int:
    """`ASK` is given a size and a header. It may fill that with a count and a zeroed block, or with REFUSED."""
    size, context, block, count = (size + HEADER + 7) & ~7, peek(state + CONTEXT), 0, state + HELD
    if size >= SMALL and peek(state + HELD) + size > peek(state + MARK):
        answer = call(peek(state + CALLOC), (context, HEADER, 1))
        if not answer:
            return 0
        call(peek(state + ASK), (size, answer))
        if peek(answer):
            block, count = peek(answer), peek(answer + 8)
        call(peek(state + FREE), (context, answer, HEADER))
    if not block:
        block = call(peek(state + (CALLOC if zeroed else MALLOC)), (context, size, zeroed))
        add_atomically(count, size if block else 0)
    if block == 0 or block == REFUSED:
        return 0
    poke(block, size)
    poke(block + 8, count)
    return block + HEADER


@helper
def _release(state: int, data: int) -> None:
    if data:
        size, count = peek(data - HEADER), peek(data - 8)
        if count == state + HELD:
            call(peek(state + FREE), (peek(state + CONTEXT), data - HEADER, size))
        add_atomically(count, -size)


@c_function
def malloc(state: int, size: int) -> int:
    return _allocate(state, size, 0)


@c_function
def calloc(state: int, count: int, size: int) -> int:
    return _allocate(state, count * size, 1)


@c_function
def realloc(state: int, data: int, size: int) -> int:
    moved = _allocate(state, size, 0)
    if moved and data:
        for at in range(0, min(size, peek(data - HEADER) - HEADER), 8):
            poke(moved + at, peek(data + at))
        _release(state, data)
    return moved


@c_function
def free(state: int, data: int, size: int) -> int:
    _release(state, data)
    return 0
