"""Stationary processes whose truth is known: samplers, best predictors and mixing.

Each is one file here, named in the package's `__init__.pyi` and nowhere else.
"""

from tempgen_jax.processes._process import Process

__all__ = ["Process"]
