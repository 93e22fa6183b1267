"""The reference workload, as `tempgen bench` defines it. This imports no JAX."""

from tempgen_jax._workload import CHUNK, DEPTHS, TAPS, WIDTH, context, kernel_shapes, useful_flops

__all__ = ["CHUNK", "DEPTHS", "TAPS", "WIDTH", "context", "kernel_shapes", "useful_flops"]
