"""What a sweep returns, and what a store opens as."""

import contextlib
import dataclasses
import functools
import math
import os
import re
import warnings
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import _checks, stats
from tempgen_jax._display import Part, Table, counted, displayed
from tempgen_jax.caveats import Cause, Caveat, as_caveat, one_per_cause
from tempgen_jax.errors import SettingsError, StoreError, TempgenWarning
from tempgen_jax.models import Params
from tempgen_jax.sweeps._caveats import caveats_of
from tempgen_jax.sweeps._choice import best_cells
from tempgen_jax.sweeps._design.cells import Experiment, Trial, trial_id
from tempgen_jax.sweeps._engine.forecasts import Replay, check_undone, weights_at_start
from tempgen_jax.sweeps._forecaster.forecaster import Forecaster
from tempgen_jax.sweeps._forecaster.making import AGAIN, from_store, from_sweep
from tempgen_jax.sweeps._ranking import farthest, indexed, ranked
from tempgen_jax.sweeps._store.folder import MANIFEST, Store, as_folder
from tempgen_jax.sweeps._store.manifest import Manifest, axis_value, undoing_of
from tempgen_jax.sweeps._summary import summary

_NAIVE = re.compile(r"(PerChannel\()*Naive\)*")  # a user's NaiveNet is no baseline
_LOSSES = ["train_loss", "validation_loss", "test_loss", "gap"]
_SIZES = ("n", "n_eff", "steps")
_Row = int | np.integer | str | pd.Series | pd.DataFrame | tuple[Any, ...]  # names a trial
_SOLVED = ("Naive", "Ridge", "PerChannel(Naive)", "PerChannel(Ridge)")  # which take no steps


@displayed
class Results:
    """The trials of a sweep. Made by `sweep` and `load`. `print` it for each setting's mean losses.

    `forecasts`, initial weights, refitting and bands need the data and the model. All else works
    after `load` too.

    Attributes:
        table: A pandas DataFrame with a row for each finished trial.
        warnings: What to keep in mind when reading it: a `Caveat` for each cause.
        info: The "versions", "devices" and "kernel" that the trials ran with, their "fallbacks" to
            a slower path, and the "source", "model" and "training" before the grid varied them.
            For several records, "split" says how they were split and what that tests.
        measures: The columns of the table that came from `measures=`.
        timings: The seconds that this call took to "compile" and to "run".

    Example:
        >>> import tempgen_jax as tg
        >>> results = tg.sweep(tg.AR1(), tg.Linear(lags=4), over={"n": [500, 1000]}, seeds=3)
        >>> results.summary("gap", by="n")[["n", "seeds"]].values.tolist()
        [[500, 3], [1000, 3]]
        >>> results.weights(0)["params"]["readout"]["kernel"].shape
        (4, 1, 1)
    """

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        timings: dict[str, float] | None = None,
        experiment: Experiment | None = None,
    ) -> None:
        self._store, self._manifest, self._experiment = store, manifest, experiment
        self.table: pd.DataFrame = _table(store, manifest)
        named = (store.manifest or manifest).get("measures", ())
        self.measures: tuple[str, ...] = tuple(name for name in self.table if name in named)
        naive = {c["identity"] for c in manifest["cells"] if _NAIVE.fullmatch(c["model"]["type"])}
        found = caveats_of(self.table, manifest["axes"], naive)
        said = one_per_cause([*map(as_caveat, manifest["warnings"]), *found])
        self.warnings: tuple[Caveat, ...] = tuple(said)
        self.info: dict[str, Any] = _provenance(store, self.table) | manifest["base"]
        if layouts := manifest.get("layouts"):
            self.info["split"] = " ".join(dict.fromkeys(one["note"] for one in layouts.values()))
        self.timings: dict[str, float] = timings or {"compile": 0.0, "run": 0.0}

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each check of each trial: trial, step, train_loss and validation_loss.

        The training loss is on a fixed eighth of the targets. Without any check it is empty.
        """
        return self._frame("curve", ["step", "train_loss", "validation_loss"]).astype({"step": int})

    @functools.cached_property
    def errors(self) -> pd.DataFrame:
        """Each trial's test errors by lead and by channel: trial, lead, channel, mse and mae.

        They are in the units of the table's losses. A trial on labels has none.
        """
        frame = self._frame("errors", ["lead", "channel", "mse", "mae"])
        names = {cell["identity"]: cell.get("channels") for cell in self._manifest["cells"]}
        places = zip(frame["trial"], frame["channel"], strict=True)
        channels = [names[trial.rpartition("-")[0]][int(at)] for trial, at in places]  # pyright: ignore[reportOptionalSubscript]
        return frame.assign(channel=channels).astype({"lead": int})

    def best(self, over: str | Sequence[str]) -> "Results":
        """The trials that win on validation: the lowest mean over seeds, along the axes `over`.

        The choice is made apart for each combination of the other axes. A value under which a seed
        diverged loses. No test column plays a part, so the winners' test losses stay honest.
        """
        cells = best_cells(self._manifest, self._store.columns, over)
        return Results(
            self._store, self._manifest | {"cells": cells}, self.timings, self._experiment
        )

    def forecaster(
        self, row: _Row, *, refit: bool = False, coverage: float | None = 0.8
    ) -> Forecaster:
        """A trial's model with its weights, scaling and preprocessing, to forecast newer data.

        Args:
            row: As for `weights`.
            refit: Fit the preprocessing, the scaling and the weights again on all rows, the test
                period too. Training takes as many steps as the trial's kept weights had.
            coverage: The share of the trial's test errors that its bands hold, at each lead and
                channel. With None, for labels, or after `load`, it has no bands.
        """
        name, refit = self._trial(row), _checks.flag("refit", refit)
        coverage = None if coverage is None else _checks.probability("coverage", coverage)
        if (columns := self._store.columns[name])["status"] != "ok":
            raise SettingsError("This trial diverged, so it cannot forecast. Choose another row.")
        if self._experiment is None and not refit:
            return from_store(self._manifest, self._cell(name), self._store.weights(name))
        trial = self._swept(name, "refit=True")
        steps = int(columns.get("kept_step", trial.cell.steps)) if refit else None
        with self._replayed(name) as test:
            return from_sweep(trial, self._store.weights(name), test, steps, coverage)

    def forecasts(
        self,
        row: _Row,
        *,
        last: int | None = None,
        every: int = 1,
        channels: str | Sequence[str] | None = None,
        ids: str | int | Sequence[str | int] | None = None,
    ) -> pd.DataFrame:
        """A trial's test forecasts in the data's units: origin, lead, channel, actual and forecast.

        Scaling, differences and seasons are undone. The origin is the time of the newest input, or
        its row where there are no times. Several records add the columns "record" and "id". For
        labels, the forecast is the likeliest class. Only what is asked for takes memory.

        Args:
            row: As for `weights`.
            last: Keep only so many of each record's latest origins.
            every: Of those, keep one in so many, counted back from the latest.
            channels: Keep only these.
            ids: Keep only these records.
        """
        check_undone((trial := self._swept(row, "forecasts")).cell)
        with self._replayed(trial.id) as test:
            return test.frame(last, every, channels, ids)

    def losses(self, row: _Row, *, scaled: bool = True) -> pd.Series:
        """A trial's loss on each test target, by the target's place among the test rows.

        It is about the original values: differences and seasons are undone. For several records
        the index is ("id", "time"), or ("id", "row") if they are split whole. `tg.rank`,
        `tg.monitor` and `tg.certify` then reduce the losses to times or to records.

        Args:
            row: As for `weights`.
            scaled: Divide each channel by its scale, as in training. False gives the data's
                units, and needs the data.
        """
        name = self._trial(row)
        if not _checks.flag("scaled", scaled):
            check_undone(self._swept(name, "scaled=False").cell)
            with self._replayed(name) as test:
                found = {name: test.losses(original=True, scaled=False)}
        elif name not in (found := self._losses([name], original=True)):
            raise StoreError(
                "This trial's losses were not kept. A store holds them for a recording, with "
                "keep_losses=True. The results of tg.sweep can also make them from the weights."
            )
        for text in self._on_changes([name]):
            warnings.warn(text, TempgenWarning, stacklevel=2)
        return indexed(self._manifest, self._cell(name), found[name])

    def rank(
        self,
        by: str | Sequence[str] = "model",
        *,
        where: Mapping[str, Any] | None = None,
        confidence: float = 0.95,
    ) -> stats.Ranking:
        """`tg.rank` of the trials' `losses`, with intervals over seeds and time together.

        Models are paired by seed, and on a recording by target, with any folds end to end. On a
        process each seed has a test path of its own, so an interval over seeds covers time too.

        Args:
            by: The axes that tell the contenders apart. Choose along any others with `best` first.
            where: Values of axes to rank at, such as `{"horizon": 1}`.
            confidence: Of each interval, and of the set of models that may be best.
        """
        asked: list[str] = []

        def losses(trials: list[str]) -> dict[str, pd.Series]:
            asked.extend(trials)
            return self._losses(trials, original=True)

        found, notes = ranked(
            self._manifest, self._store.columns, losses, by, where or {}, confidence
        )
        notes += self._on_changes(asked[:1])
        for text in notes:
            warnings.warn(text, TempgenWarning, stacklevel=2)
        return dataclasses.replace(found, warnings=(*notes, *found.warnings))

    def summary(
        self, column: str, by: str | Sequence[str] = (), confidence: float = 0.95
    ) -> pd.DataFrame:
        """The mean of `column` in each group, with an interval over seeds.

        On a recording, that of a test loss or a gap covers time too, as the column `covers` says.
        Trials that share a seed share their noise, so they are averaged first. Diverged trials
        are left out and counted.
        """
        return summary(self, column, by, confidence)

    def weights(self, row: _Row, *, initial: bool = False) -> Params:
        """A trial's kept weights, for `tg.predict` or `model.apply(weights, x)`.

        Args:
            row: A row of `table`, its index, or its value in the "trial" column.
            initial: Give the weights that it started from. They are made again from its seed.
        """
        if not _checks.flag("initial", initial):
            return self._store.weights(self._trial(row))
        trial = self._swept(row, "initial=True")
        assert self._experiment is not None
        return weights_at_start(self._experiment, trial)

    def _swept(self, row: _Row, wanted: str) -> Trial:
        """The trial itself, with its data and its model."""
        name = self._trial(row)
        if self._experiment is None:
            raise StoreError(
                f"{wanted} needs the data and the model, which a store does not hold. {AGAIN}"
            )
        if name not in self._trials:
            raise SettingsError(f"The trial {name} is not in this sweep. Give a row of its table.")
        return self._trials[name]

    @functools.cached_property
    def _trials(self) -> dict[str, Trial]:
        return {trial.id: trial for trial in self._experiment.trials} if self._experiment else {}

    @contextlib.contextmanager
    def _replayed(self, name: str) -> Generator[Replay]:
        """The trial's test period, with the user's code as it was in training."""
        assert self._experiment is not None
        with self._experiment.tracing():
            test = Replay(self._trials[name], self._store.weights(name))
            test.check(self._store.columns[name]["test_loss"])
            yield test

    def _losses(self, trials: list[str], original: bool = False) -> dict[str, pd.Series]:
        """Of those trials that have them stored, or whose weights can make them again.

        They are those behind the table's test loss, or else about the `original` values.
        """
        undoings = {name: undoing_of(self._cell(name)) for name in trials if original}
        apart = {name for name, x in undoings.items() if x and x.accumulates and not x.obstacle}
        stored = self._store.arrays("losses", set(trials) - apart)
        runs, found = self._store.arrays("targets", trials), {}
        for name, losses in (stored | self._store.arrays("original_losses", apart)).items():
            places = np.concatenate([first + np.arange(count) for first, count in runs[name]])
            found[name] = pd.Series(losses, places, float)
        for name in set(trials) - found.keys():
            if name in self._trials and name in self._store.weights_in:
                with self._replayed(name) as test:
                    found[name] = test.losses(original=name in apart)
        return {name: found[name] for name in trials if name in found}

    def _on_changes(self, trials: list[str]) -> list[Caveat]:
        """A warning for each of `trials` whose losses cannot be about the original values."""
        undoings = [undoing_of(self._cell(name)) for name in trials]
        text = "These losses are about changes, and not about the original values."
        return [
            Caveat(f"{text} {x.obstacle}", Cause.PREPROCESSED) for x in undoings if x and x.obstacle
        ]

    def _places(self, trial: str) -> np.ndarray:
        """Where a trial's test targets are among the test rows."""
        return self._losses([trial])[trial].index.to_numpy()

    def _evidence(self, trials: list[str]) -> dict[str, Any]:
        """`_losses`, as the `Units` of `stats.by_unit`."""
        return {name: self._reduced(name, each) for name, each in self._losses(trials).items()}

    def _evidence_of(self, trial: str, losses: Any) -> Any:
        """The same for any other losses on a trial's test targets."""
        return self._reduced(trial, pd.Series(np.asarray(losses, float), self._places(trial)))

    def _reduced(self, trial: str, losses: pd.Series) -> Any:
        cell = self._cell(trial)
        return stats.by_unit(indexed(self._manifest, cell, losses), farthest(cell))

    def _cell(self, trial: str) -> dict[str, Any]:
        return self._cells.get(trial.rpartition("-")[0], {})

    @functools.cached_property
    def _cells(self) -> dict[str, dict[str, Any]]:
        stored = (self._store.manifest or self._manifest)["cells"]  # `best` keeps only some
        return {cell["identity"]: cell for cell in [*stored, *self._manifest["cells"]]}

    def _frame(self, name: str, columns: list[str]) -> pd.DataFrame:
        arrays = self._store.arrays(name, self.table["trial"])
        rows = np.concatenate([np.empty((0, len(columns))), *arrays.values()])
        trials = np.repeat(np.array(list(arrays), object), [len(x) for x in arrays.values()])
        return pd.DataFrame({"trial": trials} | dict(zip(columns, rows.T, strict=True)))

    def _trial(self, row: _Row) -> str:
        if isinstance(row, pd.DataFrame) and len(row) == 1:
            row = row.iloc[0]
        if pd.api.types.is_integer(row) and row in self.table.index:
            row = self.table.loc[row]
        trial = row.get("trial") if isinstance(row, pd.Series) else getattr(row, "trial", row)
        if not isinstance(trial, str) or trial not in self._store.columns:
            raise SettingsError(
                "Name one trial: a row of the table, its index (from 0 to "
                f"{len(self.table) - 1}), or its value in the trial column."
            )
        return trial

    def _display(self) -> list[Part]:
        table: Any = self.table
        size = f"{counted(len(table), 'trial')}, from {counted(table['seed'].nunique(), 'seed')}."
        if table.empty:
            return [size]
        axes = {axis: table[axis].dropna().unique().tolist() for axis in self._manifest["axes"]}
        caption = "Means over seeds. Use .summary for confidence intervals, and .table for trials."
        return [size, axes, Table(_means(table, list(axes)), caption)]


def load(store: str | os.PathLike[str]) -> Results:
    """Open every finished trial in a store. It may be incomplete, or still being written.

    Args:
        store: The folder given to `sweep`, or the `--out` of a `tempgen run`.

    Example:
        >>> import tempfile
        >>> import tempgen_jax as tg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = tg.sweep(tg.AR1(), tg.Linear(lags=4), over={"n": [500]}, seeds=2, store=folder)
        ...     len(tg.load(folder).table)
        2
    """
    folder = as_folder(store)
    if not (folder / MANIFEST).exists() and (folder / "store" / MANIFEST).exists():
        folder /= "store"
    opened = Store(folder)
    if opened.manifest is None:
        raise StoreError(f"There is no store at {folder}. Give the folder that a sweep wrote to.")
    for text in opened.warnings():
        warnings.warn(text, TempgenWarning, stacklevel=2)
    return Results(opened, opened.manifest)


def _table(store: Store, manifest: Manifest) -> pd.DataFrame:
    axes = [axis for axis in manifest["axes"] if axis not in _SIZES]
    rows = []
    for cell in manifest["cells"]:
        settings = {axis: axis_value(cell, axis) for axis in axes}
        solved = cell["model"]["type"] in _SOLVED and "code" not in cell["model"]  # not a user's
        sizes = {
            "n": cell["n"],
            "n_eff": cell["n_eff"] or math.nan,
            "steps": 0 if solved and "steps" not in manifest["axes"] else cell["training"]["steps"],
        }
        for seed in cell["seeds"]:
            if (trial := trial_id(cell["identity"], seed)) in store.columns:
                rows.append(
                    settings | {"seed": seed} | sizes | store.columns[trial] | {"trial": trial}
                )
    return pd.DataFrame(rows, columns=None if rows else [*axes, "seed", *_SIZES, "status", "trial"])


def _means(table: Any, axes: list[str]) -> pd.DataFrame:
    """A row for each setting, with the mean losses of its trials that did not diverge."""
    shown = [name for name in dict.fromkeys([*axes, "n"]) if table[name].nunique(dropna=False) > 1]
    ok = table["status"] == "ok"
    losses = table.reindex(columns=_LOSSES).dropna(axis=1, how="all").astype(float).where(ok)
    cell = table["trial"].str.rpartition("-")[0]  # two settings may look alike on the axes
    setting = table.groupby([*shown, cell], sort=False, dropna=False).ngroup()
    counts: Any = pd.DataFrame({"seeds": ok} | ({} if ok.all() else {"diverged": ~ok}))
    names = table[shown].astype(object).where(table[shown].notna(), None).groupby(setting).first()
    return pd.concat([names, counts.groupby(setting).sum(), losses.groupby(setting).mean()], axis=1)


def _provenance(store: Store, table: pd.DataFrame) -> dict[str, Any]:
    """Every version, device and fallback that some trial of `table` ran with."""
    seen = list({id(store.environments[t]): store.environments[t] for t in table["trial"]}.values())
    names = dict.fromkeys(name for each in seen for name in each["versions"])
    versions = {
        name: ", ".join(sorted({e["versions"][name] for e in seen if name in e["versions"]}))
        for name in names
    }
    return {
        "versions": versions,
        "devices": "; ".join(sorted({each["devices"] for each in seen})),
        "kernel": "; ".join(sorted({each.get("kernel", "jax") for each in seen})),
        "fallbacks": sorted({text for each in seen for text in each.get("fallbacks", ())}),
    }
