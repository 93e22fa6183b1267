"""Stationary processes whose truth is known: samplers, best predictors and mixing."""

from tempgen_jax.processes._ar import AR
from tempgen_jax.processes._ar1 import AR1
from tempgen_jax.processes._glm import StableGLM
from tempgen_jax.processes._markov import MarkovChain
from tempgen_jax.processes._process import Process

__all__ = ["AR", "AR1", "MarkovChain", "Process", "StableGLM"]
