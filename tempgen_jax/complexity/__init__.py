"""Measures of a network's size. Everything here is safe under `jit` and `vmap`."""

from tempgen_jax.complexity._layer_norms import operator_norm
from tempgen_jax.complexity._norms import Norms, norms
from tempgen_jax.complexity._path_norm import log_path_norm

__all__ = ["Norms", "log_path_norm", "norms", "operator_norm"]
