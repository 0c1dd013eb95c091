"""Puts the kernels' object files into executable memory, without LLVM, whose library takes 45 MB and 25 ms to load.

On x86-64 Linux and Windows, LLVM writes ELF files whose only gaps are 64-bit addresses. So loading one is copying it,
and filling in those addresses. Any other file is refused, and is left to LLVM.
"""

import ctypes
import mmap
import struct
import sys
from typing import NamedTuple

_HEADER = struct.Struct("<6s10xHH20xQ12xH2x")  # how it begins, its type, its machine, and the table of its sections
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<IBxHQ8x")  # where its name is, its binding and type, its section, and its place there
_RELOCATION = struct.Struct("<QIIq")  # the gap's place, its type, the symbol that fills it, and a number to add

_X86_64_OBJECT = b"\x7fELF\x02\x01", 1, 62
_PROGRAM, _SYMBOLS, _RELOCATIONS, _UNWINDING = 1, 2, 4, 0x70000001  # types of section
_WRITTEN, _LOADED = 1, 2  # flags of a section
_GLOBAL_FUNCTION, _ABSOLUTE_ADDRESS = 0x12, 1
_FROM_C = "memcpy", "memmove", "memset"  # LLVM turns some loops into calls of these


class Unsupported(Exception):
    """The file needs more than this module does, or the system would not let it run."""


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int  # for symbols, the section that has their names
    target: int  # for relocations, the section that has their gaps
    alignment: int


def place(code: bytes) -> dict[str, int]:
    """The address of each function in an object file. Its memory is kept until the process ends."""
    *kind, table, count = _HEADER.unpack_from(code)
    if tuple(kind) != _X86_64_OBJECT:
        raise Unsupported("it is not an ELF object for x86-64")
    sections = [_Section(*_SECTION.unpack_from(code, table + i * _SECTION.size)) for i in range(count)]

    def content(section: _Section) -> bytes:
        return code[section.offset : section.offset + section.size]

    image, starts = bytearray(), {}
    for index, section in enumerate(sections):
        if section.flags & _LOADED and section.type != _UNWINDING:  # no kernel raises, so none is ever unwound
            if section.type != _PROGRAM or section.flags & _WRITTEN:
                raise Unsupported("it has a section that is neither code nor constants")
            image += bytes(-len(image) % max(section.alignment, 1))
            starts[index] = len(image)
            image += content(section)
    base = _allocate(len(image))

    symbols = next(section for section in sections if section.type == _SYMBOLS)
    names, addresses, functions = content(sections[symbols.link]), dict[int, int](), {}
    for index, (name_at, sort, home, offset) in enumerate(_SYMBOL.iter_unpack(content(symbols))):
        name = names[name_at : names.index(0, name_at)].decode()
        if home in starts:
            addresses[index] = base + starts[home] + offset
            if sort == _GLOBAL_FUNCTION:
                functions[name] = addresses[index]
        elif name in _FROM_C:
            addresses[index] = ctypes.cast(getattr(_c_library(), name), ctypes.c_void_p).value or 0

    for section in sections:
        if section.type == _RELOCATIONS and section.target in starts:
            for offset, sort, symbol, addend in _RELOCATION.iter_unpack(content(section)):
                if sort != _ABSOLUTE_ADDRESS or symbol not in addresses:
                    raise Unsupported("it has a gap that is not the address of something known")
                struct.pack_into("<Q", image, starts[section.target] + offset, addresses[symbol] + addend)
    ctypes.memmove(base, bytes(image), len(image))
    if not _make_executable(base, len(image)):
        raise Unsupported("the system would not make its memory executable")
    return functions


# The memory is first writable and then executable, and never both.
if sys.platform == "win32":
    _COMMIT_AND_RESERVE, _READ_WRITE, _READ_EXECUTE = 0x3000, 0x04, 0x20
    _system = ctypes.WinDLL("kernel32")
    _system.VirtualAlloc.restype = ctypes.c_void_p

    def _c_library() -> ctypes.CDLL:
        return ctypes.CDLL("msvcrt")

    def _allocate(size: int) -> int:
        if not (base := _system.VirtualAlloc(None, ctypes.c_size_t(size), _COMMIT_AND_RESERVE, _READ_WRITE)):
            raise MemoryError
        return base

    def _make_executable(base: int, size: int) -> bool:
        before = ctypes.byref(ctypes.c_ulong())
        return bool(_system.VirtualProtect(ctypes.c_void_p(base), ctypes.c_size_t(size), _READ_EXECUTE, before))

else:

    def _c_library() -> ctypes.CDLL:
        return ctypes.CDLL(None)

    def _allocate(size: int) -> int:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))  # numpy may still free arrays through it as Python exits
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def _make_executable(base: int, size: int) -> bool:
        return not _c_library().mprotect(ctypes.c_void_p(base), ctypes.c_size_t(size), mmap.PROT_READ | mmap.PROT_EXEC)
