"""Group trials into programs, and cut each program's trials into batches that fit memory."""

import collections
import dataclasses
from collections.abc import Hashable, Iterable, Iterator

import jax
import numpy as np

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import is_builtin, penalty_of
from tempgen_jax.sweeps._design.cells import Cell, Experiment, Trial
from tempgen_jax.sweeps._design.identity import digest
from tempgen_jax.sweeps._design.sources import Part, Recorded, Simulated
from tempgen_jax.sweeps._engine.footprint import footprint
from tempgen_jax.sweeps._engine.trial import Static
from tempgen_jax.sweeps._machines import compiler, cores
from tempgen_jax.sweeps._machines.devices import device_memory, on_cpu
from tempgen_jax.training import Metrics, check_norm_control, is_per_weight

Batch = list[list[list[Trial]]]  # by device, then by slot, then by vmap lane

_CPU_BUDGET = 512 * 2**20  # for all CPU devices together: wider batches only miss the cache
_MAX_WIDTH = 1024
_MAX_SLOTS = 32
_CPU_BATCH_COST = 3e11  # a few seconds on one core, which is all that a kill can lose
_ACCELERATOR_BATCH_COST = 1e14
_CPU_RATE = 7e10  # of cost a second on one device, as measured on the paper's grid
_ACCELERATOR_RATE = 3e12  # a guess
_COMPILE_SECONDS = 6
_LOAD_SECONDS = 0.25  # to load a compiled program on one more core
_PRIVATE_GAIN = 0.15  # the share of the time that a runtime for each core saves
_FUSE_BELOW = 64  # trials per device and model shape; more than that fill an accelerator


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """The trials of one program. A device runs up to `slots` vmaps of `width` trials in turn."""

    static: Static
    key: Hashable  # equal for two jobs if one program serves both, given the same shapes
    traces_depth: bool
    parts: dict[Part, int]  # of a recording, and where each starts among the shared rows
    trials: list[Trial]  # the dearest first
    costs: dict[Cell, float]
    width: int
    slots: int
    memory: int
    private_cores: bool  # whether each CPU core gets a runtime of its own
    fallbacks: tuple[str, ...]  # the faster paths that it cannot take

    def share(self, host: int, hosts: int) -> "Job":
        """One host's trials. Dealt out in turn, they cost about the same on each."""
        return dataclasses.replace(self, trials=self.trials[host::hosts])

    def seconds(self) -> float:
        """A rough guess at the time to compile and run."""
        return _seconds([self.costs[trial.cell] for trial in self.trials])

    def batches(self, devices: int) -> Iterator[Batch]:
        """Neighbours in cost run side by side, so that little waits and little is padding."""
        limit = _CPU_BATCH_COST if on_cpu() else _ACCELERATOR_BATCH_COST
        batch: Batch = [[] for _ in range(devices)]
        loads = np.zeros(devices)
        for count, start in enumerate(range(0, len(self.trials), self.width), 1):
            lanes = self.trials[start : start + self.width]
            device = np.where([len(slots) < self.slots for slots in batch], loads, np.inf).argmin()
            batch[device].append(lanes)
            loads[device] += self.width * self.costs[lanes[0].cell]
            full = all(len(slots) == self.slots for slots in batch)
            even = loads.min() >= 0.9 * loads.max() or count % devices == 0
            if full or (loads.min() >= limit and even):
                yield batch
                batch, loads = [[] for _ in range(devices)], np.zeros(devices)
        if any(batch):
            yield batch


def choose_layout(layout: str, trials: list[Trial]) -> str:
    """Resolve "auto". Fusing spends the deepest model's arithmetic to save launches."""
    if _checks.choice("layout", layout, ("auto", "grouped", "fused")) != "auto":
        return layout
    if on_cpu():
        return "grouped"
    shapes = len({_program_key(cell, fused=False) for cell in {trial.cell for trial in trials}})
    return "fused" if len(trials) < _FUSE_BELOW * shapes * jax.device_count() else "grouped"


def make_jobs(
    experiment: Experiment, layout: str, wanted: Iterable[int] | None = None
) -> list[Job]:
    """A job for each program that the trials need, or that those at the indices `wanted` need."""
    fused, trials = layout == "fused", experiment.trials
    keys = {cell: _program_key(cell, fused) for cell in dict.fromkeys(t.cell for t in trials)}
    whole, remaining = collections.defaultdict(list), collections.defaultdict(list)
    for trial in trials:
        whole[keys[trial.cell]].append(trial.cell)
    for trial in trials if wanted is None else (trials[index] for index in wanted):
        remaining[keys[trial.cell]].append(trial)
    return [_job(group, whole[key], fused, experiment.metrics) for key, group in remaining.items()]


def _gated(cell: Cell, fused: bool) -> bool:
    # Another optimiser might let the layers beyond a trial's depth move the others.
    ours = is_builtin(cell.model) and "model" not in cell.code and is_per_weight(cell.training)
    return fused and ours and hasattr(cell.model, "depth")


def _computation(cell: Cell, gated: bool) -> Hashable:
    """All that a cell's program does, apart from what its arguments' structure shows."""
    traced = {"depth": None} if gated else {}
    traced |= {} if penalty_of(cell.model) is None else {"penalty": None}
    code = tuple((role, code.program_key) for role, code in cell.code.items())
    return digest(cell.row["model"] | traced), cell.task, code


def _program_key(cell: Cell, fused: bool) -> Hashable:
    source = cell.source
    if isinstance(source, Simulated):
        leaves, structure = jax.tree.flatten(source.process)
        source = (structure, *map(np.shape, leaves))
    return _computation(cell, _gated(cell, fused)), source, jax.tree.structure(cell.training)


def _job(trials: list[Trial], whole: list[Cell], fused: bool, metrics: Metrics) -> Job:
    """The job that runs `trials`. `whole` also has the cell of each trial that is stored."""
    cells = list(dict.fromkeys(trial.cell for trial in trials))
    deepest = max(cells, key=lambda cell: cell.model.depth) if _gated(cells[0], fused) else cells[0]
    size = footprint(deepest.model, deepest.task)
    check_norm_control(deepest.model, deepest.training, deepest.task)
    longest = max(stop - start for trial in trials for start, stop, *_ in trial.stretches)
    # A power of two, so that a later sweep of other lengths is likely to reuse the program.
    rows = 1 << (longest - 1).bit_length()
    static = Static(deepest.model, deepest.task, size.outputs, rows, metrics)

    test_rows = {cell: Trial(cell, 0).stretches[1].stop for cell in set(whole)}
    costs = {cell: size.cost(cell.training, cell.n, rows) for cell, rows in test_rows.items()}
    trials = sorted(trials, key=lambda trial: -costs[trial.cell])
    lane = size.memory(deepest.training, len(trials[0].stretches) * rows)
    alike = -(-len(trials) // len({costs[cell] for cell in cells}))
    result = 4 * (size.weights + rows * isinstance(deepest.source, Recorded))  # with each loss
    width, slots = _shape(result, lane, alike, fused)
    memory = width * (lane + slots * result)
    # Chosen from the whole grid, so that a resumed sweep rounds as an uninterrupted one does.
    private, fallbacks = _use_of_cores([costs[cell] for cell in whole], size.calls_back)
    gated = _gated(deepest, fused)
    parts = list(dict.fromkeys(s.part for c in cells for s in Trial(c, 0).stretches if s.part))
    starts = dict(
        zip(parts, np.cumsum([0] + [len(part.values) for part in parts]).tolist(), strict=False)
    )
    return Job(
        static,
        _computation(deepest, False),
        gated,
        starts,
        trials,
        costs,
        width,
        slots,
        memory,
        private,
        fallbacks,
    )


def _use_of_cores(costs: list[float], calls_back: bool) -> tuple[bool, tuple[str, ...]]:
    """Whether each core gets a runtime, and what stands in the way of the fastest path."""
    private = cores.can_be_private() and _private_cores_pay(costs)
    obstacles = [cores.UNCOPIED] if private and calls_back else cores.fallbacks(private)
    private = private and not obstacles
    return private, (*obstacles, *compiler.fallbacks(private))


def _seconds(costs: list[float]) -> float:
    rate = _CPU_RATE if on_cpu() else _ACCELERATOR_RATE
    return _COMPILE_SECONDS + max(sum(costs) / jax.device_count(), *costs) / rate


def _private_cores_pay(costs: list[float]) -> bool:
    """Not if most cores would idle, or if loading a program on each costs more than it saves.

    Compiling counts as time to save, so that a few cores use one program for sweeps of any length.
    """
    loading = (jax.local_device_count() - 1) * _LOAD_SECONDS
    return 2 * len(costs) > jax.device_count() and loading < _PRIVATE_GAIN * _seconds(costs)


def _shape(result: int, lane: int, alike: int, fused: bool) -> tuple[int, int]:
    """The vmap width and the slots, from a result's and a lane's bytes, and the trials alike."""
    available = device_memory()
    if lane > available:
        raise SettingsError(
            f"One trial needs about {lane / 2**30:,.1f} GiB, and a device has "
            f"{available / 2**30:,.1f}. Lower n, test_size, batch, chunk or the model's size."
        )
    budget = available // 2
    if on_cpu():
        budget = min(budget, _CPU_BUDGET // jax.local_device_count())
    width = 1  # on CPU, one trial at a time stays in cache and runs only its own steps
    if fused or not on_cpu():
        width = max(1, min(-(-alike // jax.device_count()), budget // lane, _MAX_WIDTH))
    return width, max(1, min(_MAX_SLOTS, budget // 8 // (width * max(result, 4))))
