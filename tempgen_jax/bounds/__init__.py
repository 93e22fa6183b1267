"""Generalisation bounds for dependent data, in NumPy float64."""

from tempgen_jax.bounds._bound import METHODS as METHODS
from tempgen_jax.bounds._bound import bound as bound
from tempgen_jax.bounds._certify import certify as certify
from tempgen_jax.bounds._paper import anchor_gap_bound as anchor_gap_bound
from tempgen_jax.bounds._paper import anchor_spacing as anchor_spacing
from tempgen_jax.bounds._paper import first_version_curve as first_version_curve
from tempgen_jax.bounds._paper import uncovered as uncovered
from tempgen_jax.bounds._planning import points_needed as points_needed
from tempgen_jax.bounds._posterior import Posterior as Posterior
from tempgen_jax.bounds._posterior import fit_posterior as fit_posterior
from tempgen_jax.bounds._result import Bound as Bound

__all__: list[str] = []
