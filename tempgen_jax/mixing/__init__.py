"""How dependent a series is: autocorrelation, effective sample size and a mixing envelope."""

from tempgen_jax.mixing._correlation import autocorrelation
from tempgen_jax.mixing._dependence import Dependence, dependence
from tempgen_jax.mixing._envelope import fit_envelope

__all__ = ["Dependence", "autocorrelation", "dependence", "fit_envelope"]
