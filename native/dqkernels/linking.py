"""LLVM's view of this processor, and its loader, which takes the object files that `placing` refuses."""

import ctypes
from collections.abc import Callable

import llvmlite.binding as llvm


def processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def machine() -> llvm.TargetMachine:
    """This processor, with the settings that numba's own engine uses."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*processor(), opt=3, reloc=reloc, codemodel="jitdefault", jit=True)


def link(object_files: list[bytes]) -> Callable[[str], int]:
    """Returns what gives a function's address by its name, or 0 if the files do not have it."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    for code in object_files:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # numpy may still free arrays through it as Python exits
    return engine.get_function_address
