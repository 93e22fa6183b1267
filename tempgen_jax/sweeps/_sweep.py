"""The entry points: plan a sweep, or run it."""

import collections
import contextlib
import dataclasses
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError, TempgenWarning
from tempgen_jax.models import ModelLike, check_causality
from tempgen_jax.sweeps._design.cells import Experiment, resolve
from tempgen_jax.sweeps._design.grid import Grid, Source
from tempgen_jax.sweeps._design.identity import digest
from tempgen_jax.sweeps._engine.columns import check_measures, metric_columns
from tempgen_jax.sweeps._engine.lanes import Extras
from tempgen_jax.sweeps._engine.planner import Job, Layout, choose_layout, make_jobs, paused_at
from tempgen_jax.sweeps._engine.runner import run
from tempgen_jax.sweeps._machines import devices, hosts
from tempgen_jax.sweeps._machines.signals import stoppable
from tempgen_jax.sweeps._measures import fingerprints
from tempgen_jax.sweeps._measures.named import MeasuresLike, as_measures
from tempgen_jax.sweeps._plan import Plan, plan_of
from tempgen_jax.sweeps._recognise import recognise
from tempgen_jax.sweeps._results import Results
from tempgen_jax.sweeps._store.checkpoints import step_of
from tempgen_jax.sweeps._store.folder import Store, as_folder, writing
from tempgen_jax.sweeps._store.manifest import manifest_of, merged
from tempgen_jax.sweeps._store.settings import unmarked, unmarked_sources
from tempgen_jax.training import MetricsLike, Training

_Unmeasured = list[tuple[int, list[str]]]  # where a trial stands, and the measures that it lacks


def sweep(
    source: Source,
    model: ModelLike,
    training: Training | None = None,
    over: Grid | Sequence[Grid] | None = None,
    seeds: int | Iterable[int] = 3,
    *,
    store: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    progress: bool | None = None,
    keep_weights: bool = True,
    rademacher: bool = False,
    metrics: MetricsLike | None = None,
    measures: MeasuresLike | None = None,
    keep_losses: bool = True,
    same_code: bool = False,
) -> Results:
    """Train and test a grid of trials, as compiled programs on every device.

    A trial's result depends only on its own settings and seed, up to rounding. One seed gives
    every depth, rho and length the same noise, so comparisons are paired by seed.

    Args:
        source: A process, or a recording as a `Series`.
        model: A built-in model, or a Flax module of your own with a `receptive_field`.
        training: How to train and test.
        over: A dict from axis to values, or a list of such grids for their union. An axis is `n`
            or `n_eff`; any field of the source, the model or the training; `source` or `model`,
            with a dict from label to object; or `arm`, which only labels rows. Without a size, a
            recording uses all of its training targets.
        seeds: How many seeds, from 0, or a list of them.
        store: A folder that keeps each batch as it finishes. Run again to resume or extend.
        layout: "grouped" compiles programs for each model shape. "fused" also traces the depth,
            so that seeds x depths x rho is one `jit(vmap)`. "pooled" keeps a wide pool of lanes
            full of trials of any length. "auto" is "grouped" on CPU, and else "pooled".
        progress: False shows none. Otherwise a terminal or a notebook gets a bar, and a log gets a
            line on stderr within seconds, and then ever more rarely.
        keep_weights: Save each trial's weights for `Results.weights`. Without a store they go to
            a temporary folder that lasts as long as the results do.
        rademacher: Add `tg.rademacher` of the ball through each trial's weights, on its anchors.
            For a network it costs more than the training. Stored trials that lack it run again.
        metrics: A dict from name to a function of (prediction, target), or to "mse", "mae",
            "accuracy" or "cross_entropy". Each adds `train_NAME`, `test_NAME` and any
            `validation_NAME`: means over all entries. Stored trials that lack one run again.
        measures: A list of "distance" (from the initial weights) and "sharpness" (the top
            eigenvalue of the training loss's Hessian), or a dict from a column's name to one of
            those or to a function of (params, initial, windows) that returns a number. `windows`
            stands for the training windows, and has `count`, `loss(params)`, `predict(params, x)`
            and `mean(function)`. Stored trials that lack one are measured from their weights.
        keep_losses: On a recording, save each test target's loss, which `Results.rank` needs for
            intervals over time. It takes 4 bytes a target and trial.
        same_code: Your word that your modules, processes and functions compute what they did when
            the store was made, where it would refuse them. The store remembers it.

    Example:
        >>> import tempgen_jax as tg
        >>> over = {"rho": [0.2, 0.8], "n_eff": [100]}
        >>> results = tg.sweep(tg.AR1(), tg.Linear(lags=4), over=over, seeds=2)
        >>> results.table["n"].tolist()
        [150, 150, 900, 900]
    """
    experiment = resolve(source, model, training, {} if over is None else over, seeds, metrics)
    extras, needed = _extras(experiment, keep_weights, keep_losses, rademacher, measures, store)
    with sweeping(experiment, store, layout, extras, same_code) as running:
        running.train(running.experiment, progress, needed)
    assert running.manifest is not None
    results = Results(running.store, running.manifest, running.timings, running.experiment)
    running.warn_of(results)
    return results


def plan(
    source: Source,
    model: ModelLike,
    training: Training | None = None,
    over: Grid | Sequence[Grid] | None = None,
    seeds: int | Iterable[int] = 3,
    *,
    store: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    keep_weights: bool = True,
    rademacher: bool = False,
    metrics: MetricsLike | None = None,
    measures: MeasuresLike | None = None,
    keep_losses: bool = True,
    same_code: bool = False,
    accelerator_gib: float | None = None,
) -> Plan:
    """Check the arguments of `sweep` and say what it would do. Nothing is saved.

    No trial is compiled, unless a store must train one again to recognise your code.
    With `accelerator_gib`, it plans for one accelerator of that size, which need not be here,
    and of which JAX takes 75%.

    Example:
        >>> import tempgen_jax as tg
        >>> over = {"rho": [0.2, 0.8], "depth": [2, 4], "n": [1000, 4000]}
        >>> tg.plan(tg.AR1(), tg.TCN(), over=over, layout="grouped").programs
        2
        >>> tg.plan(tg.AR1(), tg.TCN(), over=over, layout="fused").programs
        1
    """
    experiment = resolve(source, model, training, {} if over is None else over, seeds, metrics)
    machine = devices.machine(accelerator_gib)
    layout = choose_layout(layout, machine)
    extras, needed = _extras(experiment, keep_weights, keep_losses, rademacher, measures, store)
    same_code = _checks.flag("same_code", same_code)
    opened = None if store is None else Store(as_folder(store))
    if opened is not None and opened.manifest is not None:
        experiment = unmarked(experiment, unmarked_sources(opened.manifest, experiment))
        with experiment.tracing():
            experiment = _as_stored(experiment, recognise(experiment, opened, same_code))
    wanted, unmeasured = _missing(experiment, opened, extras, needed)
    with _tracing(experiment, extras):
        jobs = _checked_jobs(experiment, layout, machine, wanted, extras)
        jobs += _measuring_jobs(experiment, machine, unmeasured, opened, extras)
        _fingerprints(experiment, jobs, extras, opened, same_code)
    elsewhere = f"1 x accelerator of {accelerator_gib:g} GiB" if accelerator_gib else ""
    where = elsewhere or devices.environment()["devices"]
    return plan_of(jobs, len(experiment.trials), layout, machine.devices, where)


class Running:
    """An experiment with its store open. Any part of it can be trained, at once or by stages."""

    def __init__(
        self,
        experiment: Experiment,
        store: Store,
        code: Any,
        layout: Layout,
        extras: Extras,
        same_code: bool,
    ) -> None:
        self.experiment, self.store, self._code = experiment, store, code
        self._same_code = same_code
        self._layout, self._extras, self._machine = layout, extras, devices.machine()
        self.timings, self.manifest = {"compile": 0.0, "run": 0.0}, None

    def train(
        self,
        part: Experiment,
        progress: bool | None,
        columns: Sequence[str] = (),
        pause: float | None = None,
    ) -> None:
        """The trials of `part` that the store lacks, to their end or to that share of it."""
        whole, store, names = self.experiment, self.store, {trial.id for trial in part.trials}
        extras, machine, first = self._extras, self._machine, self.manifest is None
        missing, lacking = hosts.from_leader(lambda: _missing(whole, store, extras, columns))
        wanted = [at for at in missing if whole.trials[at].id in names]
        unmeasured = [(at, x) for at, x in lacking if whole.trials[at].id in names]
        if pause is not None:
            wanted = hosts.from_leader(lambda: _short_of(pause, whole, wanted, store))
        # Hosts may differ in memory, so one may refuse what another accepts.
        jobs = hosts.together(lambda: _checked_jobs(whole, self._layout, machine, wanted, extras))
        jobs = [dataclasses.replace(job, pause=pause) for job in jobs]
        jobs += hosts.together(lambda: _measuring_jobs(whole, machine, unmeasured, store, extras))
        same = self._same_code or not first
        measures = hosts.from_leader(lambda: _fingerprints(whole, jobs, extras, store, same))
        manifest = manifest_of(part, self._code, measures)
        self.manifest = manifest if self.manifest is None else merged(self.manifest, manifest)
        hosts.from_leader(lambda: store.begin(manifest, len(wanted) + len(unmeasured)))
        _warn([*whole.warnings, *store.warnings()] * first, 4)
        with stoppable(lambda: _advice(whole, store, extras.checkpoints)):
            timings = run(jobs, store, progress, extras)
        self.timings = {name: x + timings[name] for name, x in self.timings.items()}
        store.columns, store.environments = hosts.from_leader(
            lambda: (store.columns, store.environments)
        )

    def warn_of(self, results: Results) -> None:
        """Of those of its models that did badly."""
        _warn([text for text in results.warnings if text not in self.experiment.warnings], 4)


@contextlib.contextmanager
def sweeping(
    experiment: Experiment, store: Any, layout: str, extras: Extras, same_code: bool
) -> Generator[Running]:
    """Open `store`, and check the experiment against it and against the other hosts."""
    layout, same_code = (
        choose_layout(layout, devices.machine()),
        _checks.flag("same_code", same_code),
    )
    _check_hosts_agree(experiment, extras)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_tracing(experiment, extras))
        stack.enter_context(jax.set_mesh(None))  # each program has one device
        own = store if hosts.is_leader() else None
        opened = hosts.together(lambda: stack.enter_context(_opened(own)))
        sources = hosts.from_leader(lambda: unmarked_sources(opened.manifest, experiment))
        experiment = unmarked(experiment, sources)
        code = hosts.from_leader(
            lambda: {} if store is None else recognise(experiment, opened, same_code)
        )
        yield Running(_as_stored(experiment, code), opened, code, layout, extras, same_code)


def _extras(
    experiment: Experiment, weights: Any, losses: Any, rademacher: Any, measures: Any, store: Any
) -> tuple[Extras, list[str]]:
    """The checked flags of `sweep` and `plan`, and the columns that a stored trial must have."""
    flags = {"keep_weights": weights, "keep_losses": losses, "rademacher": rademacher}
    weights, losses, rademacher = (_checks.flag(*item) for item in flags.items())
    needed = metric_columns(experiment) + ["rademacher"] * rademacher
    return Extras(weights, losses, rademacher, store is not None, as_measures(measures)), needed


def _tracing(experiment: Experiment, extras: Extras) -> Any:
    own = any(not measure.built_in for measure in extras.measures)
    return experiment.find_code.afresh() if own else experiment.tracing()


@contextlib.contextmanager
def _opened(store: str | os.PathLike[str] | None) -> Generator[Store]:
    """The user's store, or a temporary one that lasts as long as it is referred to."""
    folder = Path(tempfile.mkdtemp(prefix="tempgen-")) if store is None else as_folder(store)
    with writing(folder) as opened:
        if store is None:
            weakref.finalize(opened, shutil.rmtree, folder, ignore_errors=True)
        yield opened


def _as_stored(experiment: Experiment, code: dict[str, Any]) -> Experiment:
    names = {subject: fingerprint.get("name") for subject, fingerprint in code.items()}
    return experiment.known_as(names) if names else experiment


def _checked_jobs(
    experiment: Experiment, layout: str, machine: devices.Machine, wanted: list[int], extras: Extras
) -> list[Job]:
    jobs = make_jobs(experiment, layout, machine, wanted)
    cells = [job.trials[0].cell for job in jobs]
    for cell in {c.code["model"].program_key: c for c in cells if "model" in c.code}.values():
        check_causality(cell.model, cell.task)
    return [dataclasses.replace(job, measures=extras.measures) for job in jobs]


def _measuring_jobs(
    experiment: Experiment,
    machine: devices.Machine,
    unmeasured: _Unmeasured,
    store: Store | None,
    extras: Extras,
) -> list[Job]:
    """Those that take the measures which trials lack from their stored weights."""
    alike = collections.defaultdict(list)
    for index, names in unmeasured:
        alike[tuple(x for x in extras.measures if x.name in names)].append(index)
    return [
        dataclasses.replace(job, measures=measures, trained_in=store)
        for measures, wanted in alike.items()
        for job in make_jobs(experiment, "grouped", machine, wanted)
    ]


def _fingerprints(
    experiment: Experiment, jobs: list[Job], extras: Extras, store: Store | None, same_code: bool
) -> dict[str, Any]:
    """Those of the measures. Any that fails, or clashes with what is stored, is refused here."""
    axes = experiment.axes + (store.manifest["axes"] if store and store.manifest else [])
    check_measures([*(x.name for x in extras.measures), *fingerprints.stored_records(store)], axes)
    used = (fingerprints.shapes_of(x.model, x.task) for job in jobs for x in job.models.values())
    return fingerprints.records(extras.measures, used, store, same_code)


def _missing(
    experiment: Experiment, store: Store | None, extras: Extras, columns: Sequence[str]
) -> tuple[list[int], _Unmeasured]:
    """By their places in `experiment.trials`: those to train, and those only to measure."""
    wanted, unmeasured = [], []
    for index, trial in enumerate(experiment.trials):
        stored = store.columns.get(trial.id, {}) if store else {}
        lacking = [x.name for x in extras.measures if x.name not in stored]
        if store is None or not store.has(trial.id, extras.weights or bool(lacking), list(columns)):
            wanted.append(index)
        elif lacking:
            unmeasured.append((index, lacking))
    return wanted, unmeasured


def _short_of(pause: float, experiment: Experiment, wanted: list[int], store: Store) -> list[int]:
    """Those of the trials `wanted` whose checkpoints have not come that far."""
    made = {name: step_of(arrays) for name, arrays in store.read_checkpoints().items()}
    trials = {at: experiment.trials[at] for at in wanted}
    return [at for at, x in trials.items() if made.get(x.id, -1) < paused_at(x.cell, pause)]


def _check_hosts_agree(experiment: Experiment, extras: Extras) -> None:
    measures = [(x.name, x.built_in) for x in extras.measures]
    grid = digest([[cell.identity for cell in experiment.cells], experiment.seeds, measures])
    if len(set(hosts.gather(lambda: grid))) > 1:
        raise SettingsError("The hosts ask for different sweeps. Give each the same inputs.")


def _advice(experiment: Experiment, store: Store, lasting: bool) -> str:
    if not lasting:
        return "This sweep had no store, so nothing is kept. Pass store= to be able to go on."
    if not hosts.is_leader():
        return "Process 0 has kept what had finished. Run the same command to go on."
    kept = sum(trial.id in store.columns for trial in experiment.trials)
    return (
        f"{kept:,} of {len(experiment.trials):,} trials are kept in {store.folder}. "
        "Run the same command to go on."
    )


def _warn(texts: list[str], level: int) -> None:
    for text in texts:
        warnings.warn(text, TempgenWarning, stacklevel=level)
