"""Stationary processes whose truth is known: samplers, best predictors and mixing.

Each is one file here, named in the package's `__init__.pyi` and nowhere else.
"""

from tempgen_jax.processes._check import check_process
from tempgen_jax.processes._process import Process, is_ours, path

__all__ = ["Process", "check_process", "is_ours", "path"]
