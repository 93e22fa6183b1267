"""From the trials of a diagnosis to each target's loss, and so to its answers."""

import collections
import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import stats
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import Seasonal, in_time, records_of
from tempgen_jax.errors import SettingsError
from tempgen_jax.stats import Estimate
from tempgen_jax.sweeps._design.cells import Cell, Trial
from tempgen_jax.sweeps._design.sources import Recorded, Stretch
from tempgen_jax.sweeps._design.subsets import Period, period_of
from tempgen_jax.sweeps._diagnosis.diagnosis import Diagnosis
from tempgen_jax.sweeps._diagnosis.fits import OWN, WINDOW
from tempgen_jax.sweeps._engine.forecasts import Replay
from tempgen_jax.sweeps._results import Results
from tempgen_jax.training import RIVALS

_OF_PARTS = ("without", "old", "fresh")
_OF_A_PHASE, _OF_A_RECORD = 3, 8  # for one constant and for two, with room for luck and tails
_ROUNDING = 1e-8  # of the loss of predicting the mean
_EXACT = Caveat(
    "The model is exact up to rounding, so there is nothing to explain.", Cause.CONSTANT_LOSS
)


class Fits:
    """The finished trials of a diagnosis, on the seeds where no fit of the parts diverged."""

    def __init__(self, results: Results) -> None:
        assert results._experiment is not None
        self._results, self._experiment = results, results._experiment
        self.arms: dict[str, list[Cell]] = collections.defaultdict(list)
        for cell in self._experiment.cells:
            self.arms[cell.point.labels["arm"]].append(cell)
        (self.own,) = self.arms[OWN]
        needed = [self.own, *(cell for arm in _OF_PARTS for cell in self.arms[arm])]
        self.seeds = [
            seed
            for seed in self._experiment.seeds
            if all(self._columns(cell, seed)["status"] == "ok" for cell in needed)
        ]
        if not self.seeds:
            raise SettingsError(
                "Training diverged under every seed, so there is no gap to explain. Lower "
                "learning_rate, or set clip_norm."
            )

    def finished(self, arm: str) -> list[Cell]:
        """Those of an arm that diverged under no seed."""
        return [cell for cell in self.arms[arm] if math.isfinite(self.mean(cell, "test_loss"))]

    def mean(self, cell: Cell, column: str) -> float:
        """Of a column of the table, over the seeds. NaN if it has none."""
        return float(np.mean([self._columns(cell, x).get(column, math.nan) for x in self.seeds]))

    def period(self, cell: Cell, part: int) -> Period:
        """Its training (0), test (1) or validation (2) targets."""
        assert isinstance(cell.source, Recorded)
        return period_of(cell.source, Trial(cell, 0).stretches[part], cell.training)

    def tested(self, cell: Cell) -> np.ndarray:
        """The loss on each of its test targets, with a row for each seed."""
        found = self._results._losses([Trial(cell, seed).id for seed in self.seeds])
        return np.array(list(found.values()))

    def on(self, cell: Cell, stretch: Stretch) -> np.ndarray:
        """The same on any other targets, from its weights."""
        elsewhere, rows = dataclasses.replace(cell, subset=(stretch,)), []
        with self._experiment.tracing():
            for seed in self.seeds:
                weights = self._results.weights(Trial(cell, seed).id)
                rows.append(Replay(Trial(elsewhere, seed), weights, 0).losses())
        return np.array(rows)

    def naive_on_training(self) -> float:
        """The loss of repeating the last value on the model's training targets, if it has one."""
        if math.isnan(self.mean(self.own, "persistence_loss")):
            return math.nan
        trial = Trial(self.own, self.seeds[0])
        with self._experiment.tracing():
            replay = Replay(trial, self._results.weights(trial.id), 0)
            return replay.persistence_loss(next(replay.blocks([0])).predictions.shape[-1])

    def _columns(self, cell: Cell, seed: int) -> dict[str, Any]:
        return self._results._store.columns[Trial(cell, seed).id]


def gap_losses(fits: Fits) -> stats.gaps.GapLosses:
    """Each block's losses come from the fit that held it out."""
    train, test = fits.period(fits.own, 0), fits.period(fits.own, 1)

    def joined(period: Period, blocks: list[np.ndarray]) -> np.ndarray:
        places = np.concatenate([np.sort(block) for block in period.blocks])
        return np.hstack(blocks)[:, np.argsort(places)]

    folds = zip(fits.arms["without"], map(train.stretch, train.blocks), strict=True)
    refits = [list(map(fits.tested, fits.arms[arm])) for arm in ("old", "fresh")]
    return stats.gaps.GapLosses(
        fits.on(fits.own, Trial(fits.own, 0).stretches[0]),
        joined(train, [fits.on(cell, block) for cell, block in folds]),
        fits.tested(fits.own),
        np.mean(list(map(fits.tested, fits.arms["without"])), axis=0),
        *(joined(test, blocks) for blocks in refits if blocks),
        refitted=float(np.mean([x.n / len(test.rows) for x in fits.arms["fresh"]] or 1)),
        optimism=_optimism(fits.own),
    )


def _optimism(own: Cell) -> float:
    """Roughly the most by which a season or a record's scale flatters the rows that set it.

    Each constant that is fitted to r rows takes about 1 / r off their loss, and adds as much to
    that of others.
    """
    assert isinstance(own.source, Recorded)
    series, split = own.source.series, own.source.split(own.training)
    rows = split.train_rows[np.isfinite(split.train).any(axis=1)]
    periods = [step.period for step in series.preprocess if isinstance(step, Seasonal)]
    seen = len(rows) * series.stride
    found = sum(_OF_A_PHASE * period / max(seen - period, 1) for period in periods)
    if in_time(series) and (periods or series.scaling != "none"):
        found += _OF_A_RECORD * len(np.unique(records_of(series, rows))) / seen
    return found


def explain(results: Results, confidence: float = 0.95) -> Diagnosis:
    """The answers that the trials of `fits.fits` hold."""
    fits = Fits(results)
    own, test = fits.own, fits.period(fits.own, 1)
    assert isinstance(own.source, Recorded)
    train_loss, test_loss = (fits.mean(own, f"{part}_loss") for part in ("train", "test"))
    gap = Estimate(test_loss - train_loss, math.nan, math.nan, math.nan, len(fits.seeds))
    parts = pd.DataFrame()
    exact = abs(train_loss) + abs(test_loss) <= _ROUNDING * abs(fits.mean(own, "mean_loss"))
    if fits.arms["without"] and not exact:
        losses, train = gap_losses(fits), fits.period(own, 0)
        train_loss, test_loss = float(losses.trained.mean()), float(losses.tested.mean())
        gap, parts = stats.gaps.split_gap(losses, train.evidence, test.evidence, confidence)
    outlook, more_data = "unknown", pd.DataFrame()
    if fits.arms["latest"] and not exact:
        arms = [own, *fits.finished("latest")], fits.finished("earlier")
        latest, earlier = ({cell.n: fits.tested(cell) for cell in arm} for arm in arms)
        outlook, more_data = stats.gaps.learning_curve(latest, earlier, test.evidence, confidence)
        more_data.insert(1, "n_eff", more_data["n"] / own.source.tau)
    over = "records" if test.unit == "record" else "time"
    return Diagnosis(
        train_loss=train_loss,
        test_loss=test_loss,
        gap=gap,
        parts=parts,
        more_data=more_data,
        outlook=outlook,
        windows=pd.DataFrame() if exact else _windows(fits, confidence),
        covers=f"seeds and {over}" if len(fits.seeds) > 1 else over,
        confidence=confidence,
        naive=(fits.naive_on_training(), fits.mean(own, "persistence_loss")),
        reliable=own.source.dependence.reliable,
        warnings=(*[_EXACT] * exact, *_warnings(results, fits, parts)),
    )


def _windows(fits: Fits, confidence: float) -> pd.DataFrame:
    cells = {
        cell.model.receptive_field: cell
        for cell in fits.finished(WINDOW)
        if math.isfinite(fits.mean(cell, "validation_loss"))
    }
    if (own := fits.own.model.receptive_field) not in cells or len(cells) < 2:
        return pd.DataFrame()
    validation = {w: fits.on(cell, Trial(cell, 0).stretches[2]) for w, cell in cells.items()}
    losses = {window: fits.tested(cell) for window, cell in cells.items()}
    test, held = (fits.period(cells[own], part).evidence for part in (1, 2))
    return stats.gaps.compare_windows(validation, held, losses, test, own, confidence)


def _warnings(results: Results, fits: Fits, parts: Any) -> list[Caveat]:
    """Those of the model itself. Its smaller fits are meant to do worse."""
    cells = [row for row in results._manifest["cells"] if row["labels"]["arm"] == OWN]
    alone = Results(results._store, results._manifest | {"cells": cells})
    guesses = (Cause.OVERFITTED, Cause.SHIFTED, Cause.UNDERFITTED)  # at what is measured here
    found = [
        _beaten(one) if one.code in guesses else one
        for one in alone.warnings
        if one.code is not Cause.DIVERGED
    ]
    if lost := len(set(results.table.query("status != 'ok'")["trial"])):
        text = (
            f"{lost:,} of the fits diverged, and their seeds, sizes or windows are left out, which "
            "flatters the model. Lower learning_rate, or set clip_norm."
        )
        figures = {"count": lost, "of": results.table["trial"].nunique(), "unit": "trials"}
        found.append(Caveat(text, Cause.DIVERGED, **figures))
    if len(parts) and parts["low"].isna().all():
        text = (
            "No cause can be shown: an interval over time needs each period to hold three times "
            "the horizon. Use more data, or a shorter horizon."
        )
        found.append(Caveat(text, Cause.NO_INTERVAL))
    elif len(parts) and (why := _cannot_tell(fits, bool(parts.loc["difficulty", "named"]))):
        text = (
            f"A changed relation would count as a harder period here: {why}. Use a larger "
            "test_fraction, or a smaller model."
        )
        found.append(Caveat(text, Cause.FEW_TARGETS))
    if len(parts) and (share := _optimism(fits.own)) > stats.gaps.MATTERS:
        text = (
            f"The season or each record's scale is fitted to so few rows that this alone may add "
            f"{share:.0%} to the test loss. That overfitting counts as difficulty, whose interval "
            "allows for it. Use a shorter season, longer records, or records on one scale."
        )
        found.append(Caveat(text, Cause.PREPROCESSED, share=share))
    if len(fits.seeds) == 1 and fits.own.steps:
        text = "With one seed, the intervals leave out the luck of training. Use at least three."
        found.append(Caveat(text, Cause.ONE_SEED))
    return found


def _cannot_tell(fits: Fits, harder: bool) -> str:
    """Staleness is only what the model can learn from the test period."""
    if not (fresh := fits.arms["fresh"]):
        return "the test period is too short to train on"
    loss, constant = (sum(fits.mean(x, f"{k}_loss") for x in fresh) for k in ("test", "mean"))
    return "fits to the test period do not beat its mean" * (harder and loss >= constant)


def _beaten(fault: Caveat) -> Caveat:
    rival, figures = RIVALS[fault.figures["rival"]], fault.figures
    return Caveat(
        f"The model is no better than {rival} in the test period: "
        f"{figures['test_loss']:.3g} against {figures['rival_loss']:.3g}.",
        Cause.NO_SKILL,
        **figures,
    )
