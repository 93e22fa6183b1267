"""Ready-made experiments, and grids described in a TOML file. `tempgen run` calls these."""

from tempgen_jax.reporting import Finding
from tempgen_jax.studies._by_name import plan, rebuild, run
from tempgen_jax.studies._catalogue import available
from tempgen_jax.studies._compare.command import compare, plan_comparison
from tempgen_jax.studies._framework.outcome import Outcome

__all__ = [
    "Finding",
    "Outcome",
    "available",
    "compare",
    "plan",
    "plan_comparison",
    "rebuild",
    "run",
]
