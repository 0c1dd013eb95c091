"""dqengine's numba kernels: arrays in, arrays out.

Kernels allocate nothing and check no bounds, so each one states what its caller must guarantee.
"""
