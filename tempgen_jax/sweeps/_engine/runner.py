"""Run jobs on every device at once, and save what has finished as it arrives.

Each device has a thread, which works through the jobs in order. The calling thread traces the
programs that they will need next, turns their measurements into rows, and writes the store.
"""

import collections
import contextlib
import dataclasses
import functools
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import jax
import numpy as np

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._engine.columns import arrays, columns, measure_columns
from tempgen_jax.sweeps._engine.forms import remembered
from tempgen_jax.sweeps._engine.lanes import Extras, Lanes, News
from tempgen_jax.sweeps._engine.originals import restated
from tempgen_jax.sweeps._engine.planner import ROUND_SECONDS, Job
from tempgen_jax.sweeps._engine.programs import Programs
from tempgen_jax.sweeps._engine.progress import Progress
from tempgen_jax.sweeps._engine.rademacher import rademacher_columns
from tempgen_jax.sweeps._machines import cores, devices, hosts
from tempgen_jax.sweeps._machines.compiler import Compiler
from tempgen_jax.sweeps._store import checkpoints
from tempgen_jax.sweeps._store.checkpoints import Arrays
from tempgen_jax.sweeps._store.folder import Store
from tempgen_jax.sweeps._store.shards import Finished, pack

T = TypeVar("T")
Report = dict[str, Arrays]

_SHARD = 256  # trials that are written without waiting for more
_POLL_SECONDS = 0.1  # Python hears of a signal only between waits
_ARRAYS = hosts.Codec(checkpoints.encoded, checkpoints.decoded)
_HALVED = "A device ran out of memory, so later batches were made smaller."


def run(jobs: list[Job], store: Store, show: bool | None, extras: Extras) -> dict[str, float]:
    """Train every trial of `jobs` into `store`. Returns the seconds spent compiling and running."""
    started = time.perf_counter()
    stored = hosts.from_leader(store.read_checkpoints, _ARRAYS)
    mine = hosts.share([trial.id for job in jobs if not job.trained_in for trial in job.trials])
    if hosts.is_leader():  # which alone has the stored weights
        mine |= {trial.id for job in jobs if job.trained_in for trial in job.trials}
    shares = (dataclasses.replace(j, trials=[t for t in j.trials if t.id in mine]) for j in jobs)
    crew = _Crew([job for job in shares if job.trials], stored, extras)

    def running() -> float:
        return time.perf_counter() - started - crew.compiling

    def save(report: Report) -> tuple[int, float]:
        cost, trials = float(report.pop("progress")["cost"]), 0
        for content in report.values():
            if "shard" in content:
                trials += len(store.add(content["shard"].tobytes()))
            else:
                store.save_checkpoint(content)
        return trials, cost

    def save_all(batch: list[Report]) -> list[tuple[int, float]]:
        return [save(report) for report in batch if report]

    trials = sum(len(job.trials) for job in jobs)
    cost = sum(job.cost(trial) for job in jobs for trial in job.trials)
    with (
        Progress(trials, cost, hosts.is_leader() and show) as progress,
        contextlib.closing(crew.news()) as news,
    ):
        reports = _reports(news, extras)
        while saved := hosts.exchange(lambda: next(reports, {}), save_all, _ARRAYS):
            progress.advance(sum(x[0] for x in saved), sum(x[1] for x in saved), running())
    return {"compile": crew.compiling, "run": running()}


def run_alone(job: Job) -> list[Finished]:
    """Train the trials of `job` on this host, and save nothing."""
    extras = Extras(weights=True, losses=False, rademacher=False, checkpoints=False)
    with contextlib.closing(_Crew([job], {}, extras).news()) as news:
        return [trial for item in news if item for trial in _finished(item, extras)]


def _reports(news: Iterator[News | None], extras: Extras) -> Iterator[Report]:
    """About once a round: the cost of the work, any checkpoints, and shards of what has ended."""
    environment, over = devices.environment(), False
    while not over:
        due, cost, count, over = time.monotonic() + ROUND_SECONDS, 0.0, 0, True
        found: list[Arrays] = []
        ended: dict[Any, list[Finished]] = collections.defaultdict(list)
        for item in news:
            if item is not None:
                cost, count = cost + item.cost, count + len(item.trials or ())
                ended[item.job.kernel, item.job.fallbacks] += _finished(item, extras)
                found += [item.checkpoint] if item.checkpoint else []
            if found or count >= _SHARD or time.monotonic() >= due:
                over = False
                break
        for (kernel, fallbacks), trials in ended.items():
            if trials:
                shard = pack(trials, environment | {"fallbacks": fallbacks, "kernel": kernel})
                found.append({"shard": np.frombuffer(shard, np.uint8)})
        yield {"progress": {"cost": np.array(cost)}} | {str(i): x for i, x in enumerate(found)}


def _finished(news: News, extras: Extras) -> list[Finished]:
    job, made = news.job, []
    for lane, trial in enumerate(news.trials or ()):
        found, weights = jax.tree.map(lambda x, at=lane: x[at], (news.measured, news.weights))
        if store := job.trained_in:
            row = measure_columns(job, found, store.columns[trial.id]["status"])
            made.append(Finished(trial.id, row, {}, None))
            continue
        if job.gated and weights is not None:
            weights = trial.cell.model.own_weights(weights)
        found = restated(trial, found, weights, job.metrics)
        row = columns(trial, found)
        if extras.rademacher and weights is not None:
            row |= rademacher_columns(job, trial, weights, bool(found["diverged"]))
        row |= measure_columns(job, found, row["status"])
        kept = weights if extras.weights else None
        made.append(Finished(trial.id, row, arrays(trial, found), kept))
    return made


class _Stopped(Exception):
    """Ends a device's thread."""


class _Crew:
    """This host's devices, with a thread for each."""

    def __init__(self, jobs: list[Job], stored: Mapping[str, Arrays], extras: Extras) -> None:
        # The dearest first, so that cheap trials fill the end.
        self._jobs = sorted(jobs, key=lambda job: -job.costs[job.trials[0].cell])
        self._waiting = [collections.deque(job.trials) for job in self._jobs]
        self._programs: list[Future[Programs] | None] = [Future() for _ in jobs]
        self._stored, self._extras = stored, extras
        trials = sum(len(job.trials) for job in jobs)
        self._devices = cores.workers(jobs[0].threads, trials) if jobs else []
        self._compiler = Compiler(self._devices, bool(jobs) and jobs[0].threads == 1, self._ask)
        # It has a limit, so that results cannot pile up faster than they are written.
        self._inbox: queue.Queue[Any] = queue.Queue(_SHARD)
        self._x64 = jax.config.values["jax_enable_x64"]  # which may be this thread's alone
        self._stop, self._reached = threading.Event(), 0

    @property
    def compiling(self) -> float:
        """The seconds that a device has waited for programs, on average."""
        return sum(self._compiler.waits.copy()) / max(len(self._devices), 1)

    def news(self) -> Generator[News | None]:
        """What the devices tell, until all have ended. A None comes now and then."""
        threads = [threading.Thread(target=self._work, args=[x]) for x in self._devices]
        working, traced = len(threads), 0
        solves = devices.on_cpu() and any(job.linear for job in self._jobs)
        limits = cores.one_blas_thread() if solves else None
        try:
            for thread in threads:
                thread.start()
            while working:
                ahead = traced < min(len(self._jobs), self._reached + devices.usable_cores() + 1)
                try:
                    item = self._inbox.get(timeout=0 if ahead else _POLL_SECONDS)
                except queue.Empty:
                    item = None
                    if ahead and (future := self._programs[traced]):
                        job = remembered(self._jobs[traced], self._devices[0])
                        future.set_result(Programs(job, self._compiler))
                        traced += 1
                if isinstance(item, BaseException):
                    raise item
                if callable(item):
                    item()
                elif isinstance(item, threading.Thread):
                    working -= 1
                else:
                    yield item
        finally:
            self._stop.set()
            self._compiler.close()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            if limits is not None:
                limits.restore_original_limits()

    def _work(self, device: Any) -> None:
        with contextlib.suppress(_Stopped), jax.enable_x64(self._x64):
            try:
                for index, waiting in enumerate(self._waiting):
                    self._reached = max(self._reached, index)
                    self._tell(None)  # which wakes the calling thread to trace further ahead
                    if (future := self._programs[index]) and waiting:
                        started, programs = time.perf_counter(), self._wait(future)
                        self._compiler.waits.append(time.perf_counter() - started)
                        self._run(programs, device, waiting)
                        self._programs[index] = None
            except Exception as error:  # whatever it is, the calling thread raises it
                self._tell(error)
            self._tell(threading.current_thread())

    def _run(self, programs: Programs, device: Any, waiting: collections.deque[Trial]) -> None:
        """If the device runs out of memory, the trials under way start again in half the lanes."""
        while True:
            lanes = Lanes(programs, device, waiting, self._stored, self._extras, self._tell)
            try:
                return lanes.run()
            except (jax.errors.JaxRuntimeError, ValueError) as error:  # jaxlib raises either
                if not _checks.is_out_of_memory(error):
                    raise
            finally:
                for program in programs.made.values():
                    program.held.pop(device, None)
            waiting.extendleft(reversed(lanes.unfinished))
            del lanes
            if (job := programs.job).width == 1:
                raise SettingsError(
                    "A device ran out of memory on a single trial. Finished trials are kept. Lower "
                    "n, test_size, batch, chunk or the model's size, or free the device."
                )
            fallbacks = tuple(dict.fromkeys([*job.fallbacks, _HALVED]))
            smaller = {"width": job.width // 2, "group": max(job.group // 2, 1)}
            job = dataclasses.replace(job, fallbacks=fallbacks, **smaller)
            programs = self._ask(functools.partial(Programs, job, self._compiler))

    def _tell(self, item: Any) -> None:
        while not self._stop.is_set():
            with contextlib.suppress(queue.Full):
                return self._inbox.put(item, timeout=_POLL_SECONDS)
        raise _Stopped

    def _ask(self, action: Callable[[], T]) -> T:
        """Have the calling thread trace something. It alone is within the user's JAX contexts."""
        future: Future[T] = Future()
        self._tell(lambda: future.set_result(action()))
        return self._wait(future)

    def _wait(self, future: Future[T]) -> T:
        while not self._stop.is_set():
            with contextlib.suppress(TimeoutError):
                return future.result(_POLL_SECONDS)
        raise _Stopped
