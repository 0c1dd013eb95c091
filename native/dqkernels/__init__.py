"""dqengine's numba kernels: arrays in, arrays out.

Kernels allocate nothing and check no bounds, so each one states what its caller must guarantee. numba compiles them
once (`compiling`); later runs load the machine code (`loading`) and never import numba.
"""
