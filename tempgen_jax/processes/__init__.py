"""Stationary processes whose truth is known: samplers, best predictors and mixing."""

from tempgen_jax.processes._ar1 import AR1
from tempgen_jax.processes._process import Process

__all__ = ["AR1", "Process"]
