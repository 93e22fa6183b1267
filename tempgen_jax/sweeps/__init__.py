"""Grids of trials, run as compiled programs on every local device and kept in a store."""

from tempgen_jax.sweeps._bench import bench
from tempgen_jax.sweeps._machines.devices import environment, use_cpu_cores
from tempgen_jax.sweeps._machines.hosts import is_leader, use_hosts
from tempgen_jax.sweeps._plan import Plan
from tempgen_jax.sweeps._results import Results, load
from tempgen_jax.sweeps._sweep import plan, sweep

__all__ = [
    "Plan",
    "Results",
    "bench",
    "environment",
    "is_leader",
    "load",
    "plan",
    "sweep",
    "use_cpu_cores",
    "use_hosts",
]
