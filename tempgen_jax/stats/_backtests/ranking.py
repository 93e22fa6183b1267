"""The public `rank`: from a table of losses or forecasts to a verdict on its units of evidence."""

import dataclasses
import textwrap
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._display import Part, Table, displayed
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import TempgenWarning
from tempgen_jax.stats._backtests.rows import complete
from tempgen_jax.stats._backtests.scores import Scored, scored
from tempgen_jax.stats._backtests.skips import at_their_worst, skipped
from tempgen_jax.stats._intervals import t_quantile
from tempgen_jax.stats._units import Unit
from tempgen_jax.stats._verdicts import rank as verdicts
from tempgen_jax.stats._verdicts.columns import checked
from tempgen_jax.stats._verdicts.ranking import Ranking, counted, listed
from tempgen_jax.stats._verdicts.summary import FEWEST_WINDOWS

_FEWEST_SERIES = 30  # for a t interval over series, whose scales are skewed
_MOST_ROWS = 10  # of an extra table, that are printed

Columns = pd.DataFrame | Mapping[Any, ArrayLike]


class Channels(Protocol):
    """A `Series`, which this layer does not import."""

    @property
    def values(self) -> np.ndarray: ...


@displayed
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableRanking(Ranking):
    """A `Ranking`, with what a table of several series or of forecasts adds. None does not apply.

    Attributes:
        loss: How the forecasts were scored.
        by_series: A row for each series and model: id, model, loss.
        coverage: A row for each model and level of its prediction intervals: model, level,
            coverage, and the mean width.
        over_series: With too few cutoffs, each pair's t interval over the series: first, second,
            difference, low, high. It is about other series like these, on these same dates.
        spared: The models that are beaten only on the rows that the leader chose to forecast.
    """

    loss: str | None = None
    by_series: pd.DataFrame | None = None
    coverage: pd.DataFrame | None = None
    over_series: pd.DataFrame | None = None
    spared: tuple[Hashable, ...] = ()
    _title = "Ranking"

    @property
    def verdict(self) -> str:
        """The answer in words. If undecided, it gives the margin and the data that would decide."""
        if not self.spared:
            return super().verdict
        best, *rivals = map(str, self.table["model"][self.table["may_be_best"]])
        return (
            f"{best} has the lowest loss where every model has one, but {listed(rivals)} may be as "
            "good, since the rows that were skipped may be the hard ones."
        )

    def __str__(self) -> str:
        return "\n\n".join(
            [super().__str__(), *(_titled(x.caption, x.columns) for x in self._more())]
        )

    def _display(self) -> list[Part]:
        return [*super()._display(), *self._more()]

    def _more(self) -> list[Table]:
        over_series = (
            f"{100 * self.confidence:g}% intervals over series. They are about other series "
            "like these, on these same dates, and say nothing of other dates:"
        )
        coverage = Table(self.coverage, "The share of targets within each interval:")
        return [
            x for x in (coverage, Table(self.over_series, over_series)) if x.columns is not None
        ]


def rank(
    losses: Columns | ArrayLike | Channels,
    horizon: int | None = None,
    confidence: float = 0.95,
    *,
    actual: Hashable = None,
    id: Hashable | Sequence[Hashable] = None,
    time: Hashable = None,
    cutoff: Hashable = None,
    loss: Literal["squared", "absolute", "mase", "pinball"] | None = None,
    history: Columns | None = None,
    season: int = 1,
    models: Hashable | Sequence[Hashable] = None,
    independent: bool = False,
) -> TableRanking:
    """Say which models may be the best, from their losses or from a backtest of their forecasts.

    The rows are first averaged by cutoff, or else by time, since more series never replace more
    dates. Each pair of models then gets a Diebold-Mariano test, and the model confidence set is
    what stepwise elimination leaves. The result is approximate, and for one look at the data.

    Columns with the usual names, such as Nixtla's unique_id, ds, cutoff and y, are found in any
    letter case, also in the index. False for `actual`, `id`, `time` or `cutoff` says there is none.

    Args:
        losses: A column for each model: a DataFrame, a dict, a `Series` or an array. With no times
            the rows are steps, oldest first. A row with NaN is dropped for every model, and a model
            must keep its lead even if the rows that it alone lacks were its worst.
        horizon: How many steps ahead the forecasts were made; 1 by default. Cutoffs replace it.
        confidence: The coverage of each interval, and of the set of models that may be best.
        actual: The column of true values. The models' columns then hold forecasts, and those such
            as Model-lo-80 and Model-hi-80 the ends of their intervals.
        id: The column, or columns, that tell the series apart.
        time: The column of the times that were forecast.
        cutoff: The column of the last time that each forecast knew.
        loss: "squared" (the default), "absolute", "mase", or "pinball" for the intervals.
        history: Earlier rows of the series, which scale MASE. Only those up to each series' first
            cutoff are used.
        season: The lag of the naive forecast that scales MASE.
        models: The models to compare. Default: all.
        independent: State that windows which do not overlap are independent, for a plain t test
            on them. It finds more with few cutoffs, and names false winners if that is untrue.

    Raises:
        DataError: It is unclear whether the table holds forecasts, a row is there twice, a cutoff
            is not before its target, a loss is infinite, or the lengths differ.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> errors = np.random.default_rng(1).normal(size=(1000, 3)) * [1.0, 1.02, 1.3]
        >>> found = tg.rank(dict(zip(["tcn", "ridge", "naive"], errors.T**2)))
        >>> found.table.query("may_be_best")["model"].sort_values().tolist()
        ['ridge', 'tcn']
        >>> table = {"unique_id": ["a", "b"], "ds": [8, 8], "cutoff": [7, 7], "y": [3, 5]}
        >>> tg.rank(table | {"naive": [2, 8]}, loss="absolute").by_series
          id  model  loss
        0  a  naive   1.0
        1  b  naive   3.0
    """
    steps = 1 if horizon is None else _checks.whole("horizon", horizon)
    independent = _checks.flag("independent", independent)
    roles = {"actual": actual, "id": id, "time": time, "cutoff": cutoff}
    table = scored(losses, loss=loss, history=history, season=season, models=models, **roles)
    rows, notes, said = table.rows, list(table.notes), list(table.warnings)
    if rows.ids is not None or rows.time is not None:  # before a mean hides what is wrong
        said += checked(table.losses, "time", "rows")[1]

    def judge(losses: Mapping[Hashable, np.ndarray]) -> Ranking:
        means, unit, overlap, about, _ = rows.units(losses, steps)
        if independent and (apart := _apart(means, overlap)):
            return _plain_t(apart, confidence, unit, about, overlap)
        overlap = overlap if rows.cutoff is None else rows.full_overlap
        return verdicts.rank(means, overlap, confidence, unit=unit, about=about, warn=False)

    found = judge(table.losses)
    if found.unit == "step":  # then the verdict has counted the missing steps itself
        said = list(table.warnings)
    found, spared, skips = _allowing_for_skips(found, table, judge)
    said += [*found.warnings, *skips]
    if rows.cutoff is not None and horizon is not None:
        notes.append("The horizon comes from the cutoffs, so the one that was given is not used.")

    by_series = over_series = None
    too_few = (
        found.unit in ("cutoff", "time") and (found.steps or 0) < FEWEST_WINDOWS * found.horizon
    )
    if rows.ids is not None:
        sums, means = _by_series(table)
        by_series = means.stack().rename_axis(["id", "model"]).reset_index(name="loss")
        _largest_share(sums, table.loss, notes, said)
        if too_few and len(means) >= _FEWEST_SERIES and means.shape[1] > 1:
            over_series = _over_series(means, found.confidence)
    if too_few and len(table.losses) > 1:
        said.append(_too_few(found, rows.ids is not None and over_series is None))
    for text in said:
        warnings.warn(text, TempgenWarning, stacklevel=2)
    usual = {field.name: getattr(found, field.name) for field in dataclasses.fields(found)}
    return TableRanking(
        **usual | {"warnings": tuple(said), "notes": (*notes, *found.notes)},
        loss=table.loss,
        by_series=by_series,
        coverage=table.coverage,
        over_series=over_series,
        spared=spared,
    )


def _apart(means: Mapping[Hashable, np.ndarray], overlap: int) -> dict[Hashable, np.ndarray]:
    """The units whose windows do not overlap, if they are enough."""
    kept = np.flatnonzero(complete(means))[::overlap]
    return {name: one[kept] for name, one in means.items() if len(kept) >= FEWEST_WINDOWS}


def _plain_t(
    means: dict[Hashable, np.ndarray], confidence: float, unit: Unit, about: str, overlap: int
) -> Ranking:
    about = about or f"the mean loss under conditions like those of these {unit}s"
    found = verdicts.rank_seeds(means, confidence, unit=unit, about=about, warn=False)
    used = f"one in {overlap:,} of the {unit}s, so that none overlap" if overlap > 1 else "them all"
    note = f"The {unit}s were stated to be independent. This is a plain t test on {used}."
    return dataclasses.replace(
        found,
        covers="time",
        steps=found.seeds,
        steps_needed=found.seeds_needed,
        seeds=1,
        seeds_needed=1,
        notes=(note, *found.notes),
    )


def _allowing_for_skips(
    found: Ranking, table: Scored, judge: Any
) -> tuple[Ranking, tuple[Hashable, ...], list[Caveat]]:
    """The ranking without any win that skipped rows may explain, who is spared, and a warning."""
    if not (skips := skipped(table.losses, table.rows)):
        return found, (), []
    models, kept = found.table["model"].tolist(), found.table["may_be_best"].tolist()
    leaders = [model for model, stays in zip(models, kept, strict=True) if stays]
    beaten = [model for model in models if model not in leaders]
    counts = {str(name): int(own.sum()) for name, own in skips.items()}
    each = listed([f"{name} lacks {count:,}" for name, count in counts.items()])
    text, spared = f"Of the rows that other models have, {each}.", []
    if beaten and any(model in skips for model in leaders):
        worst = judge(at_their_worst(table.losses, table.rows, skips, leaders, beaten[0])).table
        spared = [model for model in worst["model"][worst["may_be_best"]] if model in beaten]
        marks = [model in leaders or model in spared for model in models]
        found = dataclasses.replace(found, table=found.table.assign(may_be_best=marks))
        text += (
            " If those were the hardest, the lead would be in doubt. Fill them in with the "
            "forecast that you would fall back on."
            if spared
            else " The verdict stands even if those were the hardest."
        )
    caveat = Caveat(text, Cause.SKIPPED_FORECASTS, counts=counts, spared=list(map(str, spared)))
    return found, tuple(spared), [caveat]


def _by_series(table: Scored) -> tuple[Any, Any]:
    """The total and the mean loss of each series that has any, by model."""
    whole = complete(table.losses)
    kept = slice(None) if whole.all() else whole
    series = table.rows.series[kept]
    sizes = np.bincount(series, minlength=len(table.rows.ids))
    sums = {name: np.bincount(series, one[kept], len(sizes)) for name, one in table.losses.items()}
    totals = pd.DataFrame(sums, table.rows.ids)[sizes > 0]
    return totals, totals.div(sizes[sizes > 0], axis=0)


def _largest_share(totals: Any, loss: str | None, notes: list[str], said: list[Caveat]) -> None:
    """Say how much of the loss the largest series holds, with a warning if it is most."""
    ids, sums = totals.index, totals.abs().sum(axis=1).to_numpy()
    if len(ids) < 2 or not sums.any():
        return
    name, share = str(ids[sums.argmax()]), sums.max() / sums.sum()
    text = f"Of {len(ids):,} series, {name} has the largest share of the loss, {100 * share:.3g}%"
    if share > max(0.5, 2 / len(ids)):
        text += ", so the verdict is mostly about it. See by_series"
        text += "." if loss in (None, "mase") else ", or use MASE to weigh them alike."
        said.append(Caveat(text, Cause.DOMINANT_SERIES, id=name, share=share, of=len(ids)))
    else:
        notes.append(f"{text}.")


def _over_series(means: Any, confidence: float) -> pd.DataFrame:
    """Paired t intervals, from the covariance of the models' means over the series."""
    first, second = np.triu_indices(means.shape[1], 1)
    values = means.to_numpy()
    values = values - values.mean(axis=1, keepdims=True)  # what all share cancels, unrounded
    cov, centre, count = np.cov(values.T), values.mean(axis=0), len(values)
    variance = (cov[first, first] + cov[second, second] - 2 * cov[first, second]).clip(0)
    half = t_quantile(confidence, count) * np.sqrt(variance / count)
    gap = centre[first] - centre[second]
    names = {"first": means.columns[first], "second": means.columns[second]}
    return pd.DataFrame(names | {"difference": gap, "low": gap - half, "high": gap + half})


def _too_few(found: Ranking, few_series: bool) -> Caveat:
    needed = FEWEST_WINDOWS * found.horizon
    text = (
        f"Too few {found.unit}s: a verdict needs {FEWEST_WINDOWS} forecast windows that do not "
        f"overlap, which takes {counted(needed, found.unit)}, and about 20 such windows to find "
        "any but a large difference. More series do not replace them."
    )
    text += f" An interval over series needs {_FEWEST_SERIES} series." * few_series
    return Caveat(text, Cause.FEW_CUTOFFS, count=found.steps, needed=needed)


def _titled(title: str, table: pd.DataFrame) -> str:
    shown = table.to_string(index=False, float_format="{:.4g}".format, max_rows=2 * _MOST_ROWS)
    return f"{textwrap.fill(title, 100)}\n{shown}"
