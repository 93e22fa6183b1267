"""Group trials into jobs that share programs, and choose how many run side by side in each."""

import collections
import dataclasses
import functools
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple, cast, get_args

import jax
import numpy as np

from tempgen_jax import _checks
from tempgen_jax._windows import Task, reach_of
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import (
    Form,
    Forms,
    Model,
    forms_for,
    is_builtin,
    is_solved,
    least_squares_of,
    penalty_of,
    trained_of,
)
from tempgen_jax.sweeps._design.cells import Cell, Experiment, Trial
from tempgen_jax.sweeps._design.identity import describe, digest
from tempgen_jax.sweeps._design.sources import Part, Simulated
from tempgen_jax.sweeps._engine.trial import Network, Room
from tempgen_jax.sweeps._machines import compiler, cores
from tempgen_jax.sweeps._machines.devices import Machine, local_workers
from tempgen_jax.sweeps._measures.named import Measure
from tempgen_jax.sweeps._store.folder import Store
from tempgen_jax.training import (
    Metrics,
    check_count,
    check_norm_control,
    check_steps,
    footprint,
    is_per_weight,
    run_lengths,
    solved_part,
)

Layout = Literal["auto", "grouped", "fused", "pooled"]

ROUND_SECONDS = 2  # how long a signal may wait, and what a kill loses of short trials

_CPU_BUDGET = 512 * 2**20  # for all CPU devices together: wider batches only miss the cache
_MAX_WIDTH = 1024
_MAX_GROUP = 32  # the trials of a pool that are started, or scored, at once
_MANY, _TINY_COST, _TINY_WIDTH = 64, 5e8, 8  # on CPU, so many trials of a few ms run side by side
_CPU_RATE = 7e10  # of cost a second on one device, as measured on the paper's grid
_ACCELERATOR_RATE = 3e12  # a guess
_COMPILE_SECONDS = 2
_FUSE_BELOW = 32  # lanes on a device. So narrow a pool leaves an accelerator waiting for launches
_LONGEST_SEGMENT = {False: 1024, True: 64}  # by whether each step's weights are set aside
_SEGMENT_COST = 2  # in steps
# Up to these amounts of work, an unoptimised program loses less time than it saves in compiling.
_QUICK_TRIALS = 32
_QUICK_ROWS = 2**22
_QUICK_BYTES = 2**31
_QUICK_WEIGHTS = 2**21


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Trials that share their programs. A device trains `width` of them side by side."""

    network: Network
    scored: Network  # that, or a deeper one whose programs for scores and norms it shares
    linear: Network | None  # the part of it that least squares is run for
    code: tuple[Hashable, ...]  # the same for any code of the user's
    traced: tuple[str, ...]  # the settings of the model that are arguments of its programs
    gated: bool  # whether scores and norms take the depth as one too
    metrics: Metrics
    room: Room  # for the training and the validation targets
    test_room: Room
    parts: dict[Part, int]  # of a recording, and where each starts among the shared rows
    trials: list[Trial]  # the dearest first
    costs: dict[Cell, float]
    step_cost: float
    width: int
    group: int  # how many are started, or scored, at once
    segment: int  # the steps of a pool's segment, or 0 if the trials are not pooled
    memory: int
    rate: float  # a guess at the cost that a device gets through in a second
    threads: int  # of each CPU runtime
    quick: frozenset[str]  # the programs that are not worth optimising
    fallbacks: tuple[str, ...]  # the faster paths that it cannot take
    forms: tuple[Form, ...]  # of the convolution in its steps. Of two, the faster is taken
    kernel: str  # which convolution trains, and why
    pause: float | None = None  # the share of its steps after which each trial is set aside
    measures: tuple[Measure, ...] = ()
    trained_in: Store | None = None  # which has the trials' weights, if they lack only measures

    @functools.cached_property
    def models(self) -> dict[int | None, Network]:
        """Each trial's own model, by its `depth_of`, in a form that JAX can differentiate twice."""
        own = {self.depth_of(cell): cell for cell in self.costs}
        return {depth: _network(x.model, x.task, self.traced) for depth, x in own.items()}

    def depth_of(self, cell: Cell) -> int | None:
        """The cell's depth, if the job's weights may have further layers."""
        return cell.model.depth if self.gated else None

    def stop(self, trial: Trial) -> int:
        """The step at which a trial ends, or pauses."""
        return trial.cell.steps if self.pause is None else paused_at(trial.cell, self.pause)

    def cost(self, trial: Trial) -> float:
        """What a trial costs from its start to its `stop`."""
        if self.trained_in:
            return self.scoring_cost(trial)
        return self.costs[trial.cell] if self.pause is None else self.stop(trial) * self.step_cost

    def scoring_cost(self, trial: Trial) -> float:
        """What a trial costs apart from its steps."""
        return self.costs[trial.cell] - trial.cell.steps * self.step_cost

    def seconds(self, devices: int) -> float:
        """A rough guess at the time to compile and run."""
        costs = [self.cost(trial) for trial in self.trials]
        return _COMPILE_SECONDS + max(sum(costs) / devices, *costs) / self.rate


def paused_at(cell: Cell, share: float) -> int:
    """The step of the first check that is at least that `share` of the way."""
    checks = check_steps(cell.training, cell.steps)
    return int(checks[checks >= share * cell.steps - 1e-6][0])


def choose_layout(layout: str, machine: Machine) -> Layout:
    """Resolve "auto"."""
    chosen = cast(Layout, _checks.choice("layout", layout, get_args(Layout)))
    return chosen if chosen != "auto" else "pooled" if machine.accelerator else "grouped"


def make_jobs(
    experiment: Experiment, layout: str, machine: Machine, wanted: Iterable[int] | None = None
) -> list[Job]:
    """The jobs of all trials, or of those at the indices `wanted`."""
    trials = experiment.trials
    fused = layout == "fused" or (layout == "pooled" and _pools_are_narrow(experiment, machine))
    cells = dict.fromkeys(trial.cell for trial in trials)
    keys = {cell: _job_key(cell, fused, machine) for cell in cells}
    threads = 0 if machine.accelerator else cores.threads_for(len(trials), machine.devices)
    whole, remaining = collections.defaultdict(list), collections.defaultdict(list)
    for trial in trials:
        whole[keys[trial.cell]].append(trial.cell)
    for trial in trials if wanted is None else (trials[index] for index in wanted):
        remaining[keys[trial.cell]].append(trial)
    sharing = _deepest_alike(experiment, machine)
    # A lone job's programs compile side by side. Those of several queue for the cores.
    hurried = len(whole) > 1 and len(trials) <= _QUICK_TRIALS * len(whole)
    more = layout, fused, hurried, machine, experiment.metrics, threads
    return [_job(x, whole[key], sharing.get(x[0].cell), *more) for key, x in remaining.items()]


def _deepest_alike(experiment: Experiment, machine: Machine) -> dict[Cell, Cell]:
    """The deepest of each cell's kind, where scoring them all as that one costs little."""
    kinds, found = collections.defaultdict(list), {}
    for cell in filter(lambda cell: _gated(cell, True), experiment.cells):
        kinds[_job_key(cell, True, machine)].append(cell)
    for cells in kinds.values():
        deepest = max(cells, key=lambda cell: cell.model.depth)
        if _is_brief(_rows(cells) * len(experiment.seeds), deepest):
            found |= (
                dict.fromkeys(cells, deepest) if len({x.model.depth for x in cells}) > 1 else {}
            )
    return found


def _is_brief(rows: int, like: Cell) -> bool:
    """Whether a model `like` that soon gets through so many targets."""
    return rows * footprint(like.model, like.task).bytes_per_row < _QUICK_BYTES


def _rows(cells: list[Cell]) -> int:
    counts = collections.Counter(cells).items()
    return sum(count * x.targets for cell, count in counts for x in Trial(cell, 0).stretches)


def _pools_are_narrow(experiment: Experiment, machine: Machine) -> bool:
    """Whether to fuse depths, which spends the deepest model's arithmetic to save launches."""
    steps = collections.defaultdict(list)
    for cell in {cell.identity: cell for cell in experiment.cells}.values():
        if _gated(cell, True):
            steps[_job_key(cell, False, machine)].append(cell.steps)
    lanes = [len(experiment.seeds) * sum(each) / max(each) for each in steps.values()]
    return machine.accelerator and max(lanes, default=0) < _FUSE_BELOW * machine.devices


def _gated(cell: Cell, fused: bool) -> bool:
    # Another optimiser might let the layers beyond a trial's depth move the others.
    ours = is_builtin(cell.model) and "model" not in cell.code and is_per_weight(cell.training)
    return fused and ours and hasattr(cell.model, "depth")


def _forms(cell: Cell, machine: Machine) -> Forms:
    if is_solved(cell.model):
        return Forms(("jax",), "jax: the model is solved")
    return forms_for(trained_of(cell.model), machine.accelerator, cell.training.precision == "bf16")


def _traced(cell: Cell, fused: bool, machine: Machine) -> tuple[str, ...]:
    """The settings of the model that can be arguments of its programs."""
    inner, linear = trained_of(cell.model), least_squares_of(cell.model)
    rate = getattr(inner, "dropout", None) if "model" not in cell.code else None
    native = "native" in _forms(cell, machine).forms
    can = {
        "depth": _gated(cell, fused),
        "penalty": linear is not None and penalty_of(linear) is not None,
        # Only the native kernel skips the draws at a rate of 0.
        "dropout": is_builtin(inner) and (rate or (rate == 0 and native)),
    }
    return tuple(name for name, traced in can.items() if traced)


def _code(cell: Cell) -> tuple[Hashable, ...]:
    return tuple((role, code.program_key) for role, code in cell.code.items())


def _job_key(cell: Cell, fused: bool, machine: Machine) -> Hashable:
    source = cell.source
    if isinstance(source, Simulated):
        leaves, structure = jax.tree.flatten(source.process)
        source = (structure, *map(np.shape, leaves))
    model = digest(cell.row["model"] | dict.fromkeys(_traced(cell, fused, machine)))
    return model, cell.task, _code(cell), source, jax.tree.structure(cell.training)


def _job(
    trials: list[Trial],
    whole: list[Cell],
    scored: Cell | None,
    layout: str,
    fused: bool,
    hurried: bool,
    machine: Machine,
    metrics: Metrics,
    threads: int,
) -> Job:
    """The job that runs `trials`. `whole` also has the cell of each trial that is stored.

    What decides rounding or a state's shape is chosen from `whole`, so that a resumed sweep goes on
    as an uninterrupted one would.
    """
    traced = _traced(whole[0], fused, machine)
    if "dropout" in traced and not any(trained_of(cell.model).dropout for cell in whole):
        traced = tuple(name for name in traced if name != "dropout")
    deepest = max(whole, key=lambda cell: cell.model.depth) if "depth" in traced else whole[0]
    model, task, training = deepest.model, deepest.task, deepest.training
    size = footprint(model, task)
    check_norm_control(model, training, task)

    gated, scored = bool(scored) or "depth" in traced, scored or deepest
    room, test_room = _rooms(trials, scored, gated)
    stretches = {cell: Trial(cell, 0).stretches for cell in dict.fromkeys(whole)}
    step_cost = size.step_cost(training)
    costs = {
        c: c.steps * step_cost + size.scoring_cost(c.n, x[1].stop) for c, x in stretches.items()
    }
    trials = sorted(trials, key=lambda trial: -costs[trial.cell])
    pooled = layout == "pooled" and not is_solved(model)
    need = _need(deepest, scored, room, test_room, pooled)
    if pooled:
        width, group, segment = _pooled(trials, deepest, need, machine)
    else:
        width = group = _abreast(trials, len(whole), costs, fused, need, machine)
        segment = 0

    linear = solved_part(model, task)
    quick = _brief_programs(whole, deepest, scored) if hurried else []
    quick += ["start"] * (linear is None)
    forms, kernel = _forms(deepest, machine)
    form = "native" if "native" in forms else "jax"  # of all but the steps
    slower = (
        [] if machine.accelerator else cores.fallbacks(threads) + compiler.fallbacks(threads == 1)
    )
    parts = list(dict.fromkeys(s.part for each in stretches.values() for s in each if s.part))
    starts = np.cumsum([0] + [len(part.values) for part in parts]).tolist()

    return Job(
        network=_network(model, task, traced, form, kernel),
        scored=_network(scored.model, task, traced, form, kernel),
        linear=linear and _network(linear, task, traced),
        gated=gated,
        code=_code(deepest),
        traced=traced,
        metrics=metrics,
        room=room,
        test_room=test_room,
        parts=dict(zip(parts, starts, strict=False)),
        trials=trials,
        costs=costs,
        step_cost=step_cost,
        width=width,
        group=group,
        segment=segment,
        memory=need.of(width, group, pooled),
        rate=_rate(machine),
        threads=threads,
        quick=frozenset(quick),
        fallbacks=tuple(slower),
        forms=forms,
        kernel=kernel,
    )


def _rooms(trials: list[Trial], scored: Cell, gated: bool) -> tuple[Room, Room]:
    """For the training and validation targets, and for those and the test targets."""
    task, lengths = scored.task, run_lengths(scored.training)
    spans = [[stop - start for start, stop, *_ in trial.stretches] for trial in trials]
    margin = reach_of(scored.model.receptive_field, task.leads[-1]) * gated

    def room(spans: list[list[int]]) -> Room:
        # A power of two, so that a later sweep of other lengths is likely to reuse the programs.
        return Room(1 << (max(map(max, spans)) - 1).bit_length(), lengths, margin, task.span)

    return room([span[::2] for span in spans]), room(spans)


class _Need(NamedTuple):
    """The bytes that one lane holds, and those that it adds while it trains or is scored."""

    held: int
    stepping: int
    scoring: int

    @property
    def lane(self) -> int:
        return self.held + max(self.stepping, self.scoring)

    def of(self, width: int, group: int, pooled: bool) -> int:
        """Beside a pool, one group of trials waits to start and one to be scored."""
        working = max(width * self.stepping, group * self.scoring)
        return (width + 2 * group * pooled) * self.held + working


def _need(cell: Cell, scored: Cell, room: Room, test_room: Room, pooled: bool) -> _Need:
    size, parts = footprint(cell.model, cell.task), len(Trial(cell, 0).stretches)
    aside = _LONGEST_SEGMENT[True] * (pooled and check_count(cell.training) > 0)
    return _Need(
        size.held_memory((parts - 1) * room.rows),
        size.step_memory(cell.training, aside),
        footprint(scored.model, cell.task).scoring_memory(parts * test_room.rows),
    )


def _abreast(
    trials: list[Trial],
    count: int,
    costs: dict[Cell, float],
    fused: bool,
    need: _Need,
    machine: Machine,
) -> int:
    """The lanes of a batch that starts and ends together. `count` has the stored trials too."""
    fitting = max(1, _budget(need.lane, machine) // need.lane)
    if fused or machine.accelerator:
        alike = -(-len(trials) // len({costs[trial.cell] for trial in trials}))
        return min(-(-alike // machine.devices), fitting, _MAX_WIDTH)
    if count >= _MANY and max(costs.values()) < _TINY_COST:  # calls would cost as much
        return min(_TINY_WIDTH, fitting)
    return 1  # on CPU, one trial at a time stays in cache


def _pooled(trials: list[Trial], cell: Cell, need: _Need, machine: Machine) -> tuple[int, int, int]:
    """A pool's width, group and segment."""
    budget, steps = _budget(need.lane, machine), np.array([trial.cell.steps for trial in trials])
    group = max(min(_MAX_GROUP, budget // 4 // need.lane), 1)
    most = max(1, min((budget - 2 * group * need.held) // (need.held + need.stepping), _MAX_WIDTH))
    step_cost = footprint(cell.model, cell.task).step_cost(cell.training)
    longest = _LONGEST_SEGMENT[check_count(cell.training) > 0]
    affordable = _rate(machine) * ROUND_SECONDS / step_cost
    width, segment = _pool(steps, machine.devices, most, longest, affordable)
    return width, -(-width // -(-width // group)), segment


def _rate(machine: Machine) -> float:
    return _ACCELERATOR_RATE if machine.accelerator else _CPU_RATE


def _brief_programs(whole: list[Cell], cell: Cell, scored: Cell) -> list[str]:
    """Those that have too little work to be worth optimising."""
    rows = _rows(whole)
    # Training amplifies rounding, so what it starts from is compiled alike in every sweep.
    selects = not isinstance(cell.source, Simulated) and rows < _QUICK_ROWS
    few = len(whole) * footprint(cell.model, cell.task).weights < _QUICK_WEIGHTS
    return (
        ["targets", "test"] * selects
        + ["keep", "norms"] * few
        + ["score"] * _is_brief(rows, scored)
    )


def _network(
    model: Model, task: Task, traced: tuple[str, ...], form: Form = "jax", kernel: str = ""
) -> Network:
    unnamed = {"dropout", "penalty"}.intersection(traced)
    shape = {key: x for key, x in describe(model).items() if key not in unnamed}
    return Network(model, task, form, repr([digest(shape), task, kernel * (form == "native")]))


def _pool(
    steps: np.ndarray, devices: int, most: int, longest: int, affordable: float
) -> tuple[int, int]:
    """The lanes on each device, and the segment. A round has time for `affordable` trial-steps.

    No pool ends before its longest trial, so it needs just the lanes that fit the others beside it.
    """
    lengths, (sizes, counts) = np.arange(1, longest + 1), np.unique(steps, return_counts=True)
    segments = -(-sizes // lengths[:, None])
    total = segments @ counts
    needed = -(-total // (segments[:, -1] * devices))
    widths = -(-needed // -(-needed // most))  # if memory allows fewer, they take even turns
    fits = (lengths * widths <= affordable) | (lengths == 1)
    best = np.where(fits, total * (lengths + _SEGMENT_COST), np.inf).argmin()
    return int(widths[best]), int(lengths[best])


def _budget(lane: int, machine: Machine) -> int:
    """The bytes that one device's lanes may take, if it can hold even one."""
    if lane > machine.memory:
        raise SettingsError(
            f"One trial needs about {lane / 2**30:,.1f} GiB, and a device has "
            f"{machine.memory / 2**30:,.1f}. Lower n, test_size, batch, chunk or the model's size."
        )
    if machine.accelerator:
        return machine.memory // 2
    return min(machine.memory // 2, _CPU_BUDGET // local_workers())
