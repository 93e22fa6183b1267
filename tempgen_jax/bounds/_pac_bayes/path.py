"""A user's values as a posterior reads them. What is fitted sees only rows before the targets."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds._losses import check_one_path
from tempgen_jax.data import Record, Seasonal, Series, joined, processed
from tempgen_jax.errors import DataError, NotCovered, SettingsError
from tempgen_jax.training import check_plain, fit_scaling, scaled_by, target_rows

CAP = 2.0  # in the model's units, as in min(1, err^2 / 4)

_EXACT = 1e-5  # chance puts both moments this near 0 and 1 about once in a million paths


class Scaling(NamedTuple):
    """The model reads (x - offset) / unit. The loss is min(1, sum of (err / cap)^2)."""

    offset: Any = 0.0
    unit: Any = 1.0
    cap: Any = CAP

    @property
    def changes(self) -> bool:
        """Whether the model reads anything but the values, or has any loss but the usual one."""
        return any(np.any(a != b) for a, b in zip(self, Scaling(), strict=True))

    def applied(self, rows: np.ndarray) -> np.ndarray:
        """`rows` as the model reads them."""
        if np.size(self.unit) not in (1, rows.shape[1]):
            raise DataError(
                f"The posterior reads {np.size(self.unit)} channels, and these values have "
                f"{rows.shape[1]}. Pass the channels that it was fitted on."
            )
        return scaled_by(rows, self.offset, self.unit)

    def gain(self, channels: int) -> np.ndarray:
        """For each channel, the factor that takes the model's error to one with the cap `CAP`."""
        return np.broadcast_to(CAP * self.unit / self.cap, channels)


def path_of(values: Any, prefix: int | None = None) -> Record:
    """Any records end to end, with a hole between two. Steps are fitted on `prefix` rows."""
    if not isinstance(values, Series):
        check_one_path(values, "The values")
        fix = "Give a row for each step."
        rows = as_numbers(values, "The values", OVER_TIME, fix=fix, parse=True)
        rows = rows.reshape(len(rows), -1)
        return Record(rows, np.arange(len(rows)), np.zeros(len(rows), bool), None)
    if values.concurrent:
        raise NotCovered(
            "These series ran side by side, so one may give away another's targets. Select one, "
            "or make them the channels of one series and use tg.PerChannel(model)."
        )
    check_plain(dataclasses.replace(values, scaling="none"))
    whole = joined(processed(values, len(values.values)), values.stride)
    if prefix is None or not any(isinstance(step, Seasonal) for step in values.preprocess):
        return whole
    if not prefix:
        raise SettingsError("A Seasonal step is fitted on the prefix. Give one, or drop the step.")
    return joined(processed(values, whole.rows[:prefix][-1] + 1), values.stride)


def counted_windows(path: Record, prefix: int, field: int, horizon: int) -> np.ndarray:
    """Whether each window is whole, and forecasts a real target once the prefix is known."""
    reach = reach_of(field, horizon)
    targets = target_rows(path.values, path.filled, reach)
    targets[: prefix + horizon - 1] = False
    if not targets.any():
        after = f" after the prefix of {prefix:,}" * bool(prefix)
        raise NotCovered(
            f"Of the {len(targets):,} rows, none{after} has {reach:,} unbroken rows before it. Use "
            "more data or a shorter receptive field, or fill short holes with tg.FillGaps."
        )
    return targets[reach:]


def scaling_of(values: Any, path: Record, prefix: int, field: int, cap: Any) -> Scaling:
    """By the prefix if a `Series` asks for it, or else by the cap, if there is one."""
    asks, channels = isinstance(values, Series) and values.scaling != "none", path.values.shape[1]
    cap = None if cap is None else _checked_cap(cap, channels)
    if asks and prefix:
        seen = Record(*(part[:prefix] for part in path[:3]), path.rate)  # pyright: ignore[reportCallIssue]
        offset, unit = fit_scaling(values, seen)
        return Scaling(offset, unit, CAP * unit if cap is None else cap)
    if cap is None and asks:
        raise SettingsError(
            f"This Series has scaling={values.scaling!r}, and with prefix=0 no row may set a "
            "scale. Give cap=, the error in the data's units that counts as the worst; or a prefix."
        )
    if cap is None:
        return Scaling()
    # Every window holds `field` whole rows, so the first of those precede every forecast.
    whole: Any = np.isfinite(path.values).all(axis=1)
    level = path.values[whole][: max(field, whole[:prefix].sum())].mean(axis=0)
    # So few rows give a rough level, which harms a model with no bias if zero was right.
    return Scaling(np.where(np.abs(level) > cap, level, 0.0), cap / CAP, cap)


def scaled_by_all_rows(rows: np.ndarray) -> str | None:
    """The sign that a channel was scaled by its own moments or range, if there is one."""
    for column in rows.T:
        seen = column[np.isfinite(column)]
        if len(np.unique(seen[:1000])) <= 2:  # signs and flags have these marks by nature
            continue
        if abs(seen.mean()) < _EXACT and min(abs(seen.std(ddof=d) - 1) for d in (0, 1)) < _EXACT:
            return "a mean of exactly 0 and a deviation of exactly 1"
        if (seen.min(), seen.max()) == (0, 1) and np.isin(seen, (0, 1)).sum() == 2:
            return "a range of exactly 0 to 1"
    return None


def _checked_cap(cap: Any, channels: int) -> np.ndarray:
    given = as_numbers(cap, "cap", error=SettingsError)
    if given.shape not in ((), (channels,)) or not (np.isfinite(given) & (given > 0)).all():
        raise SettingsError(
            f"cap must be a positive number, or one for each of the {channels} channel(s), not "
            f"{cap!r}. It is the error, in the data's units, that counts as the worst."
        )
    return np.broadcast_to(given, channels).copy()
