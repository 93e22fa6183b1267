"""Measures of a network's size. Everything here is safe under `jit` and `vmap`."""

from tempgen_jax.complexity._applied import check_applied
from tempgen_jax.complexity._layer_norms import (
    MESH_PER_TAP,
    euclidean,
    l21_norm,
    operator_norm,
)
from tempgen_jax.complexity._norms import Norms, norms, norms_or_nan
from tempgen_jax.complexity._path_norm import log_path_norm
from tempgen_jax.complexity._rademacher import Rademacher, rademacher

__all__ = [
    "MESH_PER_TAP",
    "Norms",
    "Rademacher",
    "check_applied",
    "euclidean",
    "l21_norm",
    "log_path_norm",
    "norms",
    "norms_or_nan",
    "operator_norm",
    "rademacher",
]
