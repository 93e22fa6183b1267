"""The test loss against the length of the most recent history, and a little beyond the data."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tempgen_jax.stats._gaps.curves import AHEAD, Curve, fit_curve
from tempgen_jax.stats._gaps.evidence import Evidence, error_between_fits
from tempgen_jax.stats._verdicts.intervals import contrast, loss_interval
from tempgen_jax.stats._verdicts.noise import Noise
from tempgen_jax.stats._verdicts.summary import LossSummary

Outlook = Literal["gain", "no gain shown", "harm", "irregular", "unknown"]
Summaries = Mapping[int, LossSummary]  # by the number of training targets

_LEVELS, _RATIOS = ["loss", "low", "high"], ["ratio", "ratio_low", "ratio_high"]
_FEWEST = 3  # sizes for a curve
_FAR = 2.5  # times the last loss, beyond which a size says little of the curve's end
_HARM = 0.01  # a smaller saving is no reason to drop rows
_FALLS = 0.8  # standard errors, by which the latest rows must bear a gain out
_DRIFT = 3  # standard errors between earlier and later fits, at which only the later ones count


def learning_curve(
    latest: Mapping[int, np.ndarray],
    earlier: Mapping[int, np.ndarray],
    test: Evidence,
    confidence: float = 0.95,
) -> tuple[Outlook, pd.DataFrame]:
    """What more data would do, and a row for each size. Losses are (seeds, targets), by size.

    An `earlier` fit has the first targets of the next longer history, where the `latest` has its
    last. The curve is fitted to the sizes that have both.
    """
    sizes, tests = sorted(latest, reverse=True), len(test.units)
    each, twins = ({n: test.summary(x) for n, x in one.items()} for one in (latest, earlier))
    levels = [[*map(float, loss_interval(each[n], confidence)[:3])] for n in sizes]
    table: Any = pd.DataFrame({"n": sizes}).join(pd.DataFrame(levels, columns=_LEVELS))
    table = table.assign(measured=True, **dict.fromkeys([*_RATIOS, "luck", "fitted"], np.nan))
    whole = each[sizes[0]]
    if not (all(x.is_positive for x in (*each.values(), *twins.values())) and whole.cosines.size):
        return "unknown", _in_order(table)

    logs = np.log(table["loss"] / whole.value).to_numpy()
    noises = [_noise(each[n], whole, tests / sizes[0]) for n in sizes]
    table[_RATIOS] = np.exp(
        logs[:, None] + np.outer([x.half(confidence) for x in noises], [0, -1, 1])
    )
    together = 1 - (1 - confidence) / max(len(sizes) - 1, 1)
    if (-logs > np.maximum([x.half(together) for x in noises], _HARM)).any():
        return "harm", _in_order(table)
    near = max(np.cumprod(table["ratio"] <= _FAR).sum(), _FEWEST)
    used = [sizes[0], *itertools.takewhile(twins.__contains__, sizes[1:near])]
    if len(used) < _FEWEST:
        return "unknown", _in_order(table)
    # The curve and the earlier fits may only sharpen a fall that the latest rows show.
    steps, errors = _steps(used, each, each, tests)
    if falls := steps.sum() > _FALLS * np.hypot.reduce(errors):
        steps, errors = _steps(used, _mixed(used, each, twins, tests), each, tests)
    if (curve := fit_curve(np.divide(used, used[0]), steps, errors, confidence)) is None:
        return "irregular", _in_order(table)
    table.loc[: len(used) - 1, "fitted"] = np.exp(curve.fitted)
    # Which rows are added matters about as much as it did in the last step.
    luck = ndtri((1 + confidence) / 2) * _step(each[used[1]], whole, tests / used[0])[1]
    table = pd.concat([table, _predicted(table.iloc[0], curve, luck)])
    return "gain" if falls and curve.high[0] < 0 else "no gain shown", _in_order(table)


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("n", ignore_index=True)


def _noise(smaller: LossSummary, larger: LossSummary, tests_a_target: float) -> Noise:
    """That of `tg.rank`'s log ratio, and that of the training rows, which no seed shows.

    Other training rows would move it as other test rows do, by how few they are. That is the
    correction of Nadeau and Bengio (2003).
    """
    errors, freedom = contrast(smaller, larger).noise
    return Noise(np.append(errors, errors[0] * tests_a_target**0.5), np.append(freedom, freedom[0]))


def _step(first: LossSummary, second: LossSummary, tests_a_target: float) -> tuple[float, float]:
    """The log ratio of two fits that share most targets, and its standard error, likewise."""
    relative = first * (1 / first.value) - second * (1 / second.value)
    time = error_between_fits(relative)[0] * np.sqrt(1 + tests_a_target)
    seeds = Noise.of(relative).errors[1]
    return math.log(first.value / second.value), math.hypot(time, seeds)


def _mixed(sizes: list[int], latest: Summaries, earlier: Summaries, tests: int) -> Summaries:
    """The losses of each smaller size, with up to half from its earlier fit.

    Two fits that leave out opposite ends have opposite luck, so their mean is far steadier than
    either. But if the series drifts, only the latest says what still older rows would add.
    """
    pairs = list(itertools.pairwise(sizes))
    apart, errors = np.transpose(
        [_step(earlier[n], latest[n], tests / whole) for whole, n in pairs]
    )
    drift = np.divide(apart, errors, out=0 * apart, where=errors > 0).sum() / len(pairs) ** 0.5
    share = np.clip(_DRIFT - abs(drift), 0, 1) / 2
    return {n: latest[n] * (1 - share) + earlier[n] * share for n in sizes[1:]}


def _steps(
    sizes: list[int], smaller: Summaries, latest: Summaries, tests: int
) -> tuple[np.ndarray, np.ndarray]:
    """The steps from each size's latest fit to the next `smaller`, and their errors."""
    pairs = itertools.pairwise(sizes)
    found = np.transpose([_step(smaller[n], latest[whole], tests / whole) for whole, n in pairs])
    return found[0], np.maximum.accumulate(found[1])  # smaller fits only seem steadier by chance


def _predicted(last: Any, curve: Curve, luck: float) -> pd.DataFrame:
    rows = {"n": AHEAD * last["n"], "loss": last["loss"] * np.exp(curve.ahead), "measured": False}
    for name, sign, end in (("low", -1, curve.low), ("high", 1, curve.high)):
        level = np.hypot(np.log(last[name] / last["loss"]), luck)
        rows[name] = rows["loss"] * np.exp(sign * np.hypot(end - curve.ahead, level))
        rows[f"ratio_{name}"] = np.exp(end)
    return pd.DataFrame(rows | dict.fromkeys(("ratio", "fitted"), np.exp(curve.ahead))).assign(
        luck=luck
    )
