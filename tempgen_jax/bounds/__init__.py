"""Generalisation bounds for dependent data, in NumPy float64."""

from tempgen_jax.bounds._capacity.bound import METHODS as METHODS
from tempgen_jax.bounds._capacity.bound import bound as bound
from tempgen_jax.bounds._capacity.complexities import rademacher_bartlett as rademacher_bartlett
from tempgen_jax.bounds._capacity.complexities import rademacher_golowich as rademacher_golowich
from tempgen_jax.bounds._capacity.complexities import rademacher_l1 as rademacher_l1
from tempgen_jax.bounds._capacity.complexities import rademacher_l2 as rademacher_l2
from tempgen_jax.bounds._capacity.complexities import rademacher_neyshabur as rademacher_neyshabur
from tempgen_jax.bounds._capacity.complexities import rademacher_path as rademacher_path
from tempgen_jax.bounds._capacity.complexities import rademacher_tcn as rademacher_tcn
from tempgen_jax.bounds._capacity.complexities import rademacher_two_layer as rademacher_two_layer
from tempgen_jax.bounds._capacity.gaps import finite_class as finite_class
from tempgen_jax.bounds._capacity.gaps import parameter_counting as parameter_counting
from tempgen_jax.bounds._capacity.gaps import rademacher_gap as rademacher_gap
from tempgen_jax.bounds._capacity.gaps import vc as vc
from tempgen_jax.bounds._capacity.paper import anchor_gap_bound as anchor_gap_bound
from tempgen_jax.bounds._capacity.paper import anchor_spacing as anchor_spacing
from tempgen_jax.bounds._capacity.paper import first_version_curve as first_version_curve
from tempgen_jax.bounds._capacity.paper import uncovered as uncovered
from tempgen_jax.bounds._certify import certify as certify
from tempgen_jax.bounds._holdout.sizing import points_needed as points_needed
from tempgen_jax.bounds._inequalities import kl_inverse as kl_inverse
from tempgen_jax.bounds._noise_level.estimate import NoiseLevel as NoiseLevel
from tempgen_jax.bounds._noise_level.estimate import noise_level as noise_level
from tempgen_jax.bounds._pac_bayes.posterior import Posterior as Posterior
from tempgen_jax.bounds._pac_bayes.posterior import fit_posterior as fit_posterior
from tempgen_jax.bounds._result import Bound as Bound
from tempgen_jax.bounds._sequential.online import online as online
from tempgen_jax.bounds._sequential.online import online_delay as online_delay

__all__ = [
    "METHODS",
    "finite_class",
    "kl_inverse",
    "online",
    "online_delay",
    "parameter_counting",
    "rademacher_bartlett",
    "rademacher_gap",
    "rademacher_golowich",
    "rademacher_l1",
    "rademacher_l2",
    "rademacher_neyshabur",
    "rademacher_path",
    "rademacher_tcn",
    "rademacher_two_layer",
    "vc",
]
