"""Rankings from tables of forecasts."""

from tempgen_jax.stats._verdicts.rank import rank as rank
