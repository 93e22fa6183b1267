"""What a dry run reports."""

import dataclasses
import datetime
import heapq
from typing import NamedTuple

import numpy as np

from tempgen_jax._display import displayed
from tempgen_jax.sweeps._engine.planner import Job, Layout
from tempgen_jax.training import footprint


@displayed
@dataclasses.dataclass(frozen=True)
class Plan:
    """What a sweep would do. Made by `plan`.

    Attributes:
        trials: The distinct trials in the grid.
        remaining: Those that are not in the store, or lack a column there.
        programs: The training programs that the remaining trials need. Each has a few small ones
            beside it, which start and score.
        memory: An estimate of the most bytes that one device needs for a batch.
        layout: How trials are batched into programs: "grouped", "fused" or "pooled".
        devices: The devices in use.
        seconds: A rough guess at the time, from the arithmetic and a typical device's speed.
        fallbacks: A sentence for each faster path that the sweep cannot take here.
        lanes: The trials in flight, on average: trial-steps over sequential steps.
        padding: The share of training arithmetic that goes to idle lanes, and to layers beyond a
            fused trial's depth.
        kernel: Which convolution trains the models, and why.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.plan(tg.AR1(), tg.TCN(), over={"n": [500, 1000]}, seeds=5).trials
        10
    """

    trials: int
    remaining: int
    programs: int
    memory: int
    layout: Layout
    devices: str
    seconds: float
    fallbacks: tuple[str, ...] = ()
    lanes: float = 0.0
    padding: float = 0.0
    kernel: str = ""

    def __str__(self) -> str:
        use = f"{self.lanes:.3g} in flight, {self.padding:.0%} padding. Kernel: {self.kernel}."
        return (
            f"{self.trials:,} trials, {self.remaining:,} to run, in {self.programs} {self.layout} "
            f"program(s) on {self.devices}, with about {self.memory / 2**20:,.0f} MiB a device. "
            f"It should take roughly {datetime.timedelta(seconds=round(self.seconds))} (h:mm:ss)."
        ) + "".join(f" {text}" for text in (*[use] * bool(self.lanes), *self.fallbacks))


def plan_of(jobs: list[Job], trials: int, layout: Layout, devices: int, where: str) -> Plan:
    """The account of `jobs`, which are what is left of `trials`. `where` names the devices."""
    training = [job for job in jobs if not job.trained_in]
    uses = [_use_of(job, devices) for job in training]
    steps, sequential, useful, spent = (float(sum(use[i] for use in uses)) for i in range(4))
    return Plan(
        trials=trials,
        remaining=sum(len(job.trials) for job in jobs),
        programs=len(training),
        memory=max((job.memory for job in jobs), default=0),
        layout=layout,
        devices=where,
        seconds=sum(job.seconds(devices) for job in jobs),
        fallbacks=tuple(dict.fromkeys(text for job in jobs for text in job.fallbacks)),
        lanes=steps / sequential if steps else 0.0,
        padding=max(1 - useful / spent, 0.0) if steps else 0.0,
        kernel="; ".join(dict.fromkeys(job.kernel for job in jobs)),
    )


class _Use(NamedTuple):
    """How well training fills the devices."""

    steps: float  # of all trials
    sequential: float  # the steps that follow each other
    useful: float  # the cost of those steps, each at its own model's size
    spent: float  # with idle lanes, and layers beyond a trial's depth


def _use_of(job: Job, devices: int) -> _Use:
    steps = np.array([trial.cell.steps for trial in job.trials])
    own = {cell: job.step_cost for cell in job.costs}
    if "depth" in job.traced:
        own = {c: footprint(c.model, c.task).step_cost(c.training) for c in job.costs}
    useful = sum(trial.cell.steps * own[trial.cell] for trial in job.trials)
    if job.segment:
        sequential = job.segment * _makespan(-(-steps // job.segment), devices * job.width)
        run = sequential * devices
    else:
        longest = np.maximum.reduceat(steps, np.arange(0, len(steps), job.width))
        run = longest.sum()
        sequential = max(run / devices, longest.max())
    return _Use(steps.sum(), sequential, useful, run * job.width * job.step_cost)


def _makespan(lengths: np.ndarray, lanes: int) -> int:
    """When the last lane ends, if each takes the longest waiting trial as it comes free."""
    ends = [0] * lanes
    for length in sorted(lengths.tolist(), reverse=True):
        heapq.heapreplace(ends, ends[0] + length)
    return max(ends)
