"""Measures of a network's size. Everything here is safe under `jit` and `vmap`."""

from tempgen_jax.complexity._layer_norms import euclidean, l21_norm, operator_norm
from tempgen_jax.complexity._norms import Norms, norms
from tempgen_jax.complexity._path_norm import log_path_norm
from tempgen_jax.complexity._rademacher import Rademacher, rademacher

__all__ = [
    "Norms",
    "Rademacher",
    "euclidean",
    "l21_norm",
    "log_path_norm",
    "norms",
    "operator_norm",
    "rademacher",
]
