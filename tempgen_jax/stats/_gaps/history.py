"""The test loss against the length of the most recent history, and a little beyond the data.

The curves are floor + a / (n - shift)^power. Least squares follows one exactly, with a power of 1
and a shift of its number of weights. A few sizes cannot pin four constants, so each curve of a grid
counts by its posterior probability. docs/diagnose.md has the rates that this reaches.
"""

import itertools
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from tempgen_jax.stats._gaps.evidence import Evidence, error_between_fits
from tempgen_jax.stats._verdicts.intervals import contrast, loss_interval
from tempgen_jax.stats._verdicts.noise import Noise
from tempgen_jax.stats._verdicts.summary import LossSummary

Outlook = Literal["gain", "no gain shown", "harm", "irregular", "unknown"]
COLUMNS = ["n", "loss", "low", "high", "measured", "ratio", "ratio_low", "ratio_high", "fitted"]

_AHEAD = np.array([2, 4])  # times the data
_FEWEST = 3  # sizes for a curve
_FAR_SHARE, _FAR_LOSS = 0.12, 2.5  # beyond these, a size says little of the curve's end
_POWERS = np.array([0.25, 0.4, 0.55, 0.7, 0.85, 1, 1, 1.2, 1.5])
_EARLIER = np.array([-1, -0.6, -0.35, -0.2, -0.1, 0])  # shifts, as shares of the data
_LATER = np.array([0.2, 0.4, 0.55, 0.7, 0.8, 0.9])  # and as shares of the smallest size
_TINY = 1e-5  # in a log loss: rounding
_SLOPES = np.outer(
    [-1, 1], np.geomspace(_TINY, 2, 200)
).ravel()  # of -log loss by log n, at the end
_MISFIT = 0.15  # of a step between two sizes, by which a true curve may leave the family
_LUCK = 0.9  # of a doubling, over that of the last step
_IRREGULAR = 0.005  # the p-value of the best curve's fit
_HARM = 0.01  # a smaller saving is no reason to drop rows


class Change(NamedTuple):
    """The log of one size's loss over another's."""

    value: float
    noise: Noise  # from the test period, the seeds and the training rows


def learning_curve(
    losses: Mapping[int, np.ndarray], test: Evidence, confidence: float = 0.95
) -> tuple[Outlook, pd.DataFrame]:
    """What more data would do, and a row for each size. `losses` are (seeds, targets) by size."""
    sizes = sorted(losses, reverse=True)
    each, targets = {n: test.summary(losses[n]) for n in sizes}, len(test.units)
    whole = each[sizes[0]]
    levels = [[n, *map(float, loss_interval(each[n], confidence)[:3]), True] for n in sizes]
    table = pd.DataFrame(levels, columns=COLUMNS[:5]).reindex(columns=COLUMNS)
    if not (all(one.is_positive for one in each.values()) and whole.cosines.size):
        return "unknown", _in_order(table)

    against = [_change(each[n], whole, targets / sizes[0]) for n in sizes]
    table[["ratio", "ratio_low", "ratio_high"]] = [
        np.exp(x.value + np.array([0, -1, 1]) * x.noise.half(confidence)) for x in against
    ]
    together = 1 - (1 - confidence) / max(len(sizes) - 1, 1)
    if any(-x.value > max(x.noise.half(together), _HARM) for x in against):
        return "harm", _in_order(table)
    near = (table["n"] >= _FAR_SHARE * sizes[0]) & (table["ratio"] <= _FAR_LOSS)
    if len(used := sizes[: max(np.cumprod(near).sum(), _FEWEST)]) < _FEWEST:
        return "unknown", _in_order(table)
    steps = [
        _step(each[n], each[larger], targets / larger) for larger, n in itertools.pairwise(used)
    ]
    if (found := _extrapolated(np.divide(used, used[0]), *np.transpose(steps), confidence)) is None:
        return "irregular", _in_order(table)

    fitted, (ahead, *ends) = found
    table.loc[: len(used) - 1, "fitted"] = np.exp(fitted)
    level = table.iloc[0]
    more = {"n": _AHEAD * sizes[0], "loss": level["loss"] * np.exp(ahead), "measured": False}
    for name, sign, end in zip(("low", "high"), (-1, 1), ends, strict=True):
        own = np.log(level[name] / level["loss"])
        more[name] = more["loss"] * np.exp(sign * np.hypot(end - ahead, own))
        more[f"ratio_{name}"] = np.exp(end)
    more |= dict.fromkeys(("ratio", "fitted"), np.exp(ahead))
    outlook = "gain" if more["ratio_high"][0] < 1 else "no gain shown"
    return outlook, _in_order(pd.concat([table, pd.DataFrame(more)]))


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("n", ignore_index=True)


def _change(smaller: LossSummary, larger: LossSummary, tests_a_target: float) -> Change:
    """Other training rows would move it as other test rows do, by how few they are.

    That is the correction of Nadeau and Bengio (2003). No test period or seed shows this noise.
    """
    found = contrast(smaller, larger)
    errors, freedom = found.noise
    training = errors[0] * np.sqrt(tests_a_target)
    noise = Noise(np.append(errors, training), np.append(freedom, freedom[0]))
    return Change(float(np.log(smaller.value / larger.value)), noise)


def _step(smaller: LossSummary, larger: LossSummary, tests_a_target: float) -> tuple[float, float]:
    """The same between neighbouring sizes, with one standard error."""
    relative = smaller * (1 / smaller.value) - larger * (1 / larger.value)
    time = error_between_fits(relative)[0] * np.sqrt(1 + tests_a_target)
    return np.log(smaller.value / larger.value), np.hypot(time, Noise.of(relative).errors[1])


def _extrapolated(
    shares: np.ndarray, seen: np.ndarray, errors: np.ndarray, confidence: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The log of the loss over the last: at `shares`, and at `_AHEAD` as rows of value, low, high.

    Nested fits make the steps between neighbouring sizes nearly independent.
    """
    curves, prior = _curves(np.append(shares, _AHEAD))
    fitted, ahead = np.split(curves, [len(shares)], axis=1)
    misfits = (np.diff(fitted) - seen) ** 2 / (errors**2 + (_MISFIT * seen) ** 2 + _TINY**2)
    if chdtrc(len(seen) - 1, misfits.sum(axis=1).min()) < _IRREGULAR:
        return None
    weights = prior * np.prod(1 + misfits / 5, axis=1) ** -3  # Student's, with 5 degrees
    # The rows that would be added bring luck of their own, like that of the last step.
    luck = errors[0] * _LUCK * ndtri(np.linspace(0, 1, 65)[1:-1])
    likely = weights > 1e-4 * weights.max()
    draws = (ahead[likely, None] + luck[:, None]).reshape(-1, len(_AHEAD))
    levels, each = 0.5 + np.array([0, -0.5, 0.5]) * confidence, weights[likely].repeat(len(luck))
    ends = np.quantile(draws, levels, axis=0, weights=each, method="inverted_cdf")
    return np.average(fitted, 0, weights), ends


def _curves(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row of log losses for each curve whose floor is not negative, and its prior.

    The prior is flat in the slope at the end. A rising curve is as likely as a falling one.
    """
    shifts = np.append(_EARLIER, _LATER * shares.min())
    power, shift, slope = (x.reshape(-1, 1) for x in np.meshgrid(_POWERS, shifts, _SLOPES))
    excess = slope * (1 - shift) / power  # the share of the last loss that is above the floor
    curves = 1 + excess * (((shares - shift) / (1 - shift)) ** -power - 1)
    valid = (np.abs(excess[:, 0]) <= 1) & (curves > 0).all(axis=1)
    return np.log(curves[valid]), np.abs(slope[valid, 0])
