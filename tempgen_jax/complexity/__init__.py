"""Measures of a network's size. Everything here is safe under `jit` and `vmap`."""

from tempgen_jax.complexity._layer_norms import operator_norm
from tempgen_jax.complexity._norms import Norms, norms

__all__ = ["Norms", "norms", "operator_norm"]
