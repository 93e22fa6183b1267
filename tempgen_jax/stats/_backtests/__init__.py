"""Rankings from tables of forecasts, and from the losses of several series."""

from tempgen_jax.stats._backtests.layout import Layout as Layout
from tempgen_jax.stats._backtests.layout import layout as layout
from tempgen_jax.stats._backtests.ranking import rank as rank
from tempgen_jax.stats._backtests.scores import Scored as Scored
from tempgen_jax.stats._backtests.scores import empty_columns as empty_columns
from tempgen_jax.stats._backtests.scores import history_layout as history_layout
from tempgen_jax.stats._backtests.scores import scored as scored
