"""Support for numba kernels: a disk cache, SIMD vectors, a thread pool and a matrix microkernel."""
