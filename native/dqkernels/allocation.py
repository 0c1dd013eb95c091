"""An allocator for numpy's arrays that counts them, and asks where to put those that pass a mark.

It is compiled because numpy frees arrays while exceptions are in flight, when no Python function may run.
"""

from dqkernels.intrinsics import add_atomically, call, peek, poke
from dqkernels.kernel import c_function, helper

# The offsets of the state's words. CONTEXT to FREE are numpy's own allocator.
HELD, MARK, ASK, ARENAS, ARENAS_END, CONTEXT, MALLOC, CALLOC, FREE = range(0, 72, 8)
# The same for each of the arenas, which hold the arrays that are not on the heap.
START, STOP, FREED, ARENA = range(0, 32, 8)
HEADER = 16  # before each array: its size, with this
SMALL = 1 << 15
REFUSED = -1


@helper
def _allocate(state: int, size: int, zeroed: int) -> int:
    """`ASK` is given a size and a word. It may fill that with a zeroed block of an arena, or with REFUSED."""
    size, context, block = (size + HEADER + 7) & ~7, peek(state + CONTEXT), 0
    if size >= SMALL and peek(state + HELD) + size > peek(state + MARK):
        answer = call(peek(state + CALLOC), (context, HEADER, 1))
        if not answer:
            return 0
        call(peek(state + ASK), (size, answer))
        block = peek(answer)
        call(peek(state + FREE), (context, answer, HEADER))
    if not block:
        block = call(peek(state + (CALLOC if zeroed else MALLOC)), (context, size, zeroed))
        add_atomically(state + HELD, size if block else 0)
    if block == 0 or block == REFUSED:
        return 0
    poke(block, size)
    return block + HEADER


@helper
def _release(state: int, data: int) -> None:
    """An arena's block is known by its address, since reading its header would bring its pages back."""
    for arena in range(peek(state + ARENAS), peek(state + ARENAS_END), ARENA):
        if peek(arena + START) <= data < peek(arena + STOP):
            add_atomically(arena + FREED, 1)
            return
    if data:
        add_atomically(state + HELD, -peek(data - HEADER))
        call(peek(state + FREE), (peek(state + CONTEXT), data - HEADER, peek(data - HEADER)))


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
