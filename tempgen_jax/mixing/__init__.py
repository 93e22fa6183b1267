"""How dependent a series is: autocorrelation, effective sample size, mixing and blocking."""

from tempgen_jax.mixing._beta_estimate import BetaEstimate, estimate_beta
from tempgen_jax.mixing._blocking import ROUTES, Blocking, Route, blocking, paper_delay
from tempgen_jax.mixing._correlation import autocorrelation
from tempgen_jax.mixing._dependence import Dependence, Diagnosis, dependence, diagnose
from tempgen_jax.mixing._envelope import fit_envelope
from tempgen_jax.mixing._mixing import Basis, Mixing, MixingLike
from tempgen_jax.mixing._season import Season, find_season

__all__ = [
    "ROUTES",
    "Basis",
    "BetaEstimate",
    "Blocking",
    "Dependence",
    "Diagnosis",
    "Mixing",
    "MixingLike",
    "Route",
    "Season",
    "autocorrelation",
    "blocking",
    "dependence",
    "diagnose",
    "estimate_beta",
    "find_season",
    "fit_envelope",
    "paper_delay",
]
