"""A confidence sequence for the average risk so far. docs/proofs/monitor.md has the proof."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._arrays import as_numbers
from tempgen_jax.bounds._sequential.mixture import boundary, log_mixture, tuning
from tempgen_jax.bounds._sequential.record import Monitor
from tempgen_jax.errors import DataError, NotCovered, SettingsError, TempgenWarning
from tempgen_jax.stats import backtests

_LARGEST = 1e100  # of a limit, and the inverse of the narrowest range: sums and ratios stay floats
_Columns = pd.DataFrame | Mapping[Any, ArrayLike]
_UNNAMED = {"the loss": "losses", "the first": "losses", "the second": "versus"}


def monitor(
    losses: ArrayLike | _Columns,
    versus: ArrayLike | Hashable = None,
    horizon: int | None = None,
    limits: tuple[float, float] = (0, 1),
    cap: float | None = None,
    delta: float = 0.05,
    sides: int = 2,
    v_opt: float = 10,
    *,
    null: float | None = None,
    column: Hashable = None,
    actual: Hashable = None,
    id: Hashable | Sequence[Hashable] = None,
    time: Hashable = None,
    cutoff: Hashable = None,
    loss: Literal["squared", "absolute", "mase", "pinball"] | None = None,
    history: _Columns | None = None,
    season: int = 1,
) -> Monitor:
    """Bound a forecaster's average risk so far, at every step at once, with no mixing rate.

    The average risk after t steps is the mean over i <= t of E[loss i | all that was known when
    forecast i was made]. With probability 1 - delta the interval holds it at every t, so you may
    look at any time, and stop when you like. The series need not be stationary, and the model may
    be retrained as it goes. It promises nothing of later steps.

    Rows that share a cutoff, or else a time, are capped and then averaged into one step. With no
    times, each row is a step, and its risk is given the rows before it.

    Choose the first row and every setting before you see the losses.

    Args:
        losses: One for each step, oldest first, each from a forecast made without its target.
            A step with NaN is skipped, and the statement is then about the others. Or a table
            of losses or forecasts, as for `tg.rank`.
        versus: Another forecaster's losses on the same steps, or its name in a table. The result
            is then of `losses` less `versus`.
        horizon: How many steps ahead the forecasts were made. It is required, unless a table's
            cutoffs give it: too small a value voids the result, and no check can find that.
        limits: The least and the greatest that one loss can be.
        cap: Clip each loss to [0, cap], in its own units, in place of `limits`.
        delta: The probability that the interval ever misses.
        sides: 2 for an interval, or 1 for an upper bound alone.
        v_opt: The interval is tightest when the summed squared deviations, in squared ranges,
            are near this. It must not depend on the data or on their length.
        null: The average risk that the e-value and the p-value test. With `versus` it is 0.
        column: The model's name in a table.
        actual: As for `tg.rank`.
        id: As for `tg.rank`.
        time: As for `tg.rank`.
        cutoff: As for `tg.rank`.
        loss: As for `tg.rank`.
        history: As for `tg.rank`.
        season: As for `tg.rank`.

    Raises:
        SettingsError: There is no horizon.
        NotCovered: A loss is outside the limits.
        DataError: The lengths differ, or there are no more steps than `horizon`.

    Example:
        >>> import tempgen_jax as tg
        >>> seen = tg.monitor([(i % 5) / 10 for i in range(1, 201)], horizon=1)
        >>> print(seen.verdict)
        The average risk over these 200 steps is between 0.1523 and 0.2477.
        >>> seen.upper[[9, 99, 199]].round(2).tolist()
        [0.79, 0.28, 0.25]

    References:
        Howard, Ramdas, McAuliffe and Sekhon (2021), Time-uniform, nonparametric, nonasymptotic
        confidence sequences, Annals of Statistics 49(2).
        Choe and Ramdas (2023), Comparing sequential forecasters, Operations Research 72(4).
    """
    horizon = None if horizon is None else _checks.whole("horizon", horizon)
    delta = _checks.probability("delta", delta)
    sides = _checks.whole("sides", sides, 1, 2)
    v_opt = _checks.real("v_opt", v_opt, at_least=1e-6, at_most=1e6)
    if cap is not None:
        cap = _checks.real("cap", _checks.real("cap", cap, above=0), at_most=_LARGEST)
    limits = _limits(limits, cap)
    roles = {"actual": actual, "id": id, "time": time, "cutoff": cutoff}
    table = _table(
        losses, versus, column, roles | {"loss": loss, "history": history, "season": season}
    )
    if horizon is None and table.rows.cutoff is None:
        raise SettingsError(
            "Give horizon= (--horizon on the command line): how many steps ahead the forecasts "
            "were made, or the longest of several leads. It is 1 if each knew the step before. "
            "The losses cannot show it, and too small a value voids the guarantee."
        )
    if cap is None:
        _within(table.losses, limits)
    for text in table.warnings:
        warnings.warn(text, TempgenWarning, stacklevel=2)
    each = np.stack(list(table.losses.values()))
    whole = ~np.isnan(each).any(axis=0)
    clipped = int(np.sum(((each < limits[0]) | (each > limits[1])) & whole))
    capped = dict(zip(table.losses, each.clip(*limits), strict=True))
    means, unit, horizon, *_ = table.rows.units(capped, horizon or 1)
    columns = np.stack(list(means.values())).clip(*limits)  # a mean may round past them
    rows = np.flatnonzero(~np.isnan(columns).any(axis=0))
    if rows.size <= horizon:
        raise DataError(
            f"At horizon {horizon:,} nothing can be said from fewer than {horizon + 1:,} {unit}s "
            f"with a loss, and there are {rows.size:,}. Score a longer period."
        )
    columns = columns[:, rows]

    values, (low, high) = columns[0], limits
    if versus is not None:
        values, low, high = values - columns[1], low - high, high - low
        null = 0.0 if null is None else null
    null = None if null is None else _checks.real("null", null, at_least=low, at_most=high)
    width, alpha = high - low, delta / sides
    r, t = tuning(v_opt, alpha), np.arange(1, values.size + 1)
    total, v = _sums((values - low) / width, horizon)
    radius = width * (horizon * boundary(v, alpha, r) + horizon - 1) / t
    mean = np.cumsum(values) / t

    log_e = below = above = p = None
    if null is not None:
        excess = total - t * (null - low) / width
        below, above = (log_mixture((s - (horizon - 1)) / horizon, v, r) for s in (-excess, excess))
        log_e = below if sides == 1 else np.logaddexp(below, above) - math.log(2)
        most = np.maximum.accumulate(below if sides == 1 else np.maximum(below, above))
        p = np.exp(np.minimum(math.log(sides) - most, 0))
    return Monitor(
        mean=mean,
        lower=(mean - radius).clip(low, high) if sides == 2 else np.full_like(mean, low),
        upper=(mean + radius).clip(low, high),
        rows=rows,
        log_e=log_e,
        log_e_below=below,
        log_e_above=above,
        p=p,
        null=null,
        names=tuple(map(str, table.losses)),
        limits=limits,
        cap=cap,
        clipped=clipped,
        skipped=int(np.sum(~whole)),
        count=int(np.sum(whole)),
        unit=unit,
        timed=table.rows.time is not None,
        loss=table.loss,
        horizon=horizon,
        delta=delta,
        sides=sides,
    )


def _sums(y: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The running sum of values in [0, 1], and their intrinsic time."""
    total = np.cumsum(y)
    centre = np.full_like(y, 0.5)  # of each value, from those known when its forecast was made
    centre[horizon:] = (0.5 + total[:-horizon]) / np.arange(2, y.size - horizon + 2)
    return total, (np.cumsum((y - centre) ** 2) + horizon - 1) / horizon


def _limits(limits: Any, cap: float | None) -> tuple[float, float]:
    try:
        low, high = limits
    except (TypeError, ValueError):
        raise SettingsError(
            f"limits must be two numbers, such as (0, 1), not {limits!r}."
        ) from None
    low = _checks.real("The lower limit", low, at_least=-_LARGEST)
    high = _checks.real("The upper limit", high, above=low, at_most=_LARGEST)
    if (high - low if cap is None else cap) < 1 / _LARGEST:
        raise SettingsError(
            f"The losses must have a range of at least {1 / _LARGEST:g}. Scale them."
        )
    if cap is not None and (low, high) not in ((0, 1), (0, cap)):
        raise SettingsError(
            "A cap sets the limits to 0 and itself. Give a cap or limits, not both."
        )
    return (low, high) if cap is None else (0.0, cap)


def _table(losses: Any, versus: Any, column: Any, settings: dict[str, Any]) -> backtests.Scored:
    """The one or two columns of losses, with the places of their rows."""
    is_table = isinstance(losses, pd.DataFrame) and losses.shape[1] > 1
    if is_table or column is not None or isinstance(versus, str):
        if versus is not None and (column is None or not isinstance(versus, str)):
            raise SettingsError("With a table, give column and versus as the names of two models.")
        models = [name for name in (column, versus) if name is not None]
        table = backtests.scored(losses, models=models, **settings)
        if not models and len(table.losses) > 1:
            known = ", ".join(map(str, list(table.losses)[:30]))
            raise DataError(f"Choose a model with column= (--column on the command line): {known}.")
        if len(table.losses) < len(models):
            raise DataError(f"A model cannot be scored. {' '.join(table.warnings)}")
        return table
    for name, value in settings.items():
        if name != "season" and value is not None and value is not False:
            raise SettingsError(f"{name} is for a table. Pass one, and the model as column=.")
    given = {"losses": losses} | ({} if versus is None else {"versus": versus})
    columns = [_column(name, values) for name, values in given.items()]
    if len(columns[0]) != len(columns[-1]):
        raise DataError(
            f"losses has {len(columns[0]):,} steps and versus has {len(columns[-1]):,}. Score both "
            "on the same steps, with NaN where a loss is missing."
        )
    both = dict(zip(_names(losses, versus), columns, strict=True))
    return backtests.scored(
        both, models=list(both), actual=False, time=settings["time"], id=settings["id"]
    )


def _column(name: str, values: Any) -> Any:
    """One loss a row, with any index that places the rows."""
    frame = values.to_frame() if hasattr(values, "to_frame") else values
    array = as_numbers(frame, name)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    array = as_numbers(array, name, ["time"], fix="Give one loss for each step.")
    return pd.Series(array, frame.index, copy=False) if isinstance(frame, pd.DataFrame) else array


def _within(losses: dict[Any, np.ndarray], limits: tuple[float, float]) -> None:
    for name, array in losses.items():
        if (outside := np.flatnonzero((array < limits[0]) | (array > limits[1]))).size:
            called = _UNNAMED.get(name, f"column {name!r}")
            raise NotCovered(
                f"Each loss must lie in [{limits[0]:g}, {limits[1]:g}], but index {outside[0]:,} "
                f"of {called} holds {array[outside[0]]}. Give the limits that any loss must keep, "
                "or a cap to clip them at. Choose either without looking at these losses."
            )


def _names(losses: Any, versus: Any) -> tuple[str, ...]:
    """From a pandas column or a `Series`, if they tell the two apart."""
    given = [losses] if versus is None else [losses, versus]
    names = [getattr(one, "names", [getattr(one, "name", None)])[0] for one in given]
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return tuple(map(str, names))
    return ("the loss",) if versus is None else ("the first", "the second")
