"""Grids of trials, run as compiled programs on every local device and kept in a store."""

from tempgen_jax.sweeps._bench import bench
from tempgen_jax.sweeps._comparable import TARGETS, UNITS, VALIDATION, task_axes, tasks_of
from tempgen_jax.sweeps._machines.devices import environment, use_cpu_cores
from tempgen_jax.sweeps._machines.hosts import from_leader, is_leader, together, use_hosts
from tempgen_jax.sweeps._plan import Plan
from tempgen_jax.sweeps._results import Results, load
from tempgen_jax.sweeps._store.settings import OtherSettings
from tempgen_jax.sweeps._sweep import plan, sweep

__all__ = [
    "TARGETS",
    "UNITS",
    "VALIDATION",
    "OtherSettings",
    "Plan",
    "Results",
    "bench",
    "environment",
    "from_leader",
    "is_leader",
    "load",
    "plan",
    "sweep",
    "task_axes",
    "tasks_of",
    "together",
    "use_cpu_cores",
    "use_hosts",
]
