"""Ready-made experiments, and grids described in a TOML file. `tempgen run` calls these."""

from tempgen_jax.reporting import Finding
from tempgen_jax.studies._catalogue import available
from tempgen_jax.studies._run import Outcome, plan, rebuild, run

__all__ = ["Finding", "Outcome", "available", "plan", "rebuild", "run"]
