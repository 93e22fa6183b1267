"""What each column of a table of forecasts or losses is for, told from its name."""

import dataclasses
import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.errors import DataError

_USUAL = {  # in order of preference
    "actual": ("y", "actual", "actuals", "y_true", "ytrue", "truth", "target", "observed"),
    "id": ("unique_id", "uniqueid", "series_id", "item_id", "series", "id"),
    "time": ("ds", "timestamp", "datetime", "target_time", "target_date", "date", "time"),
    "cutoff": ("cutoff", "cut_off", "cutoff_date", "cutoff_time", "forecast_origin"),
}
_BOOKKEEPING = re.compile(r"|#1|unnamed:_\d+|index|level_0|h|horizon|lead|step|fold")
_LIKE_A_TARGET = re.compile(r"(real|true|actual|observed)_.*|.*_(true|actual|observed)")
_LIKE_A_LOSS = re.compile(r"(.*_)?(loss|losses|err|error|errors|r?mse|mae|mase|crps|nll)(_.*)?")
_QUANTILE = re.compile(r"(?i)(.+?)[-_ .](?:(lo|hi|q)[-_ .]|(ql))(\d+(?:\.\d+)?)")
SAY_WHICH = (
    "Name the column of true values with actual= (--actual on the command line). If the models' "
    "columns hold losses, pass actual=False (--losses)."
)


@dataclasses.dataclass(frozen=True)
class Layout:
    """The roles of a table's columns. Without `actual`, the models' columns hold losses."""

    actual: Any
    id: list[Any]
    time: Any
    cutoff: Any
    points: dict[Any, Any]  # each model's column
    quantiles: dict[Any, dict[float, Any]]  # each model's columns, by probability
    unused: list[Any]

    @property
    def numbers(self) -> list[Any]:
        """The columns that are scored."""
        ends = (name for own in self.quantiles.values() for name in own.values())
        return [*[self.actual] * (self.actual is not None), *self.points.values(), *ends]


def layout(
    names: Sequence[Any],
    texts: Collection[Any] = (),
    *,
    actual: Any = None,
    id: Any = None,
    time: Any = None,
    cutoff: Any = None,
    models: Any = None,
    forecasts: bool = False,
) -> Layout:
    """The roles as stated, and otherwise by the usual names. False says that there is none.

    Args:
        names: Every column.
        texts: Those that hold text.
        models: The models to keep.
        forecasts: Whether the caller has said that the table holds forecasts.
    """
    stated = {"actual": actual, "id": id, "time": time, "cutoff": cutoff}
    roles = {role: [find(one, names) for one in _listed(given)] for role, given in stated.items()}
    wanted = _listed(models)
    taken = {fold(name) for name in wanted} | {fold(n) for found in roles.values() for n in found}
    free = {fold(name): name for name in reversed(names) if fold(name) not in taken}
    for role in (role for role, given in stated.items() if given is None):
        roles[role] = [free[usual] for usual in _USUAL[role] if usual in free][:1]
    for role in ("actual", "time", "cutoff"):
        if len(roles[role]) > 1:
            raise DataError(f"{role} takes one column, not {stated[role]!r}.")
    keys = [name for found in roles.values() for name in found]
    if len(set(keys)) < len(keys):
        twice = next(name for name in keys if keys.count(name) > 1)
        raise DataError(f"Column {twice!r} is given two roles. Name another for one of them.")
    if roles["cutoff"] and id is None and not roles["id"]:
        keys += (found := [name for name in texts if name not in keys])
        roles["id"] = found
    target, when, origin = (next(iter(roles[role]), None) for role in ("actual", "time", "cutoff"))

    rest = [name for name in names if name not in keys]
    unused = []
    if keys and not wanted:
        unused = [name for name in rest if _BOOKKEEPING.fullmatch(fold(name))]
    points, quantiles = _by_model([name for name in rest if name not in unused])
    if wanted:
        if target is not None and fold(target) in map(fold, wanted):
            raise DataError(f"{target!r} holds the targets. Give other columns as the forecasts.")
        known = [*names, *(m for m in [*points, *quantiles] if m not in names)]
        chosen = [find(name, known) for name in wanted]
        if twice := [name for name in chosen if chosen.count(name) > 1]:
            raise DataError(f"{twice[0]!r} is given twice. Give each model once.")
        if keyed := [name for name in chosen if name in keys]:
            raise DataError(f"Column {keyed[0]!r} tells the rows apart, so it is no model.")
        points = {m: points.get(m, m) for m in chosen if m in points or m in names}
        quantiles = {m: quantiles[m] for m in chosen if m in quantiles}
    found = Layout(target, roles["id"], when, origin, points, quantiles, unused)
    if actual is None:
        found = _settled(found, rest, forecasts, bool(wanted))
    if found.actual is None and found.quantiles:  # they were said to be losses
        ends = {name: name for own in found.quantiles.values() for name in own.values()}
        found = dataclasses.replace(found, points=points | ({} if wanted else ends), quantiles={})
    if found.actual is None and forecasts:
        raise DataError(f"A loss scores forecasts, but no column holds their targets. {SAY_WHICH}")
    if not found.points and not found.quantiles:
        raise DataError("There are no losses or forecasts. Give a column for each model.")
    return found


def _settled(found: Layout, rest: list[Any], forecasts: bool, chosen: bool) -> Layout:
    """`found`, if its names leave no doubt whether it holds forecasts or losses."""
    names = [fold(name) for name in found.points]
    if found.actual is None:
        signs = [found.cutoff] * (found.cutoff is not None)
        signs += [name for own in found.quantiles.values() for name in own.values()]
        if not all(map(_LIKE_A_LOSS.fullmatch, names)):
            signs += [name for name in rest if _LIKE_A_TARGET.fullmatch(fold(name))]
        if signs:
            raise DataError(f"Column {signs[0]!r} suggests a table of forecasts. {SAY_WHICH}")
    elif not forecasts:
        losses = [bool(_LIKE_A_LOSS.fullmatch(name)) for name in names]
        if chosen and names and all(losses):
            return dataclasses.replace(found, actual=None)
        backtest = found.cutoff is not None or found.quantiles or fold(found.time) == "ds"
        if any(losses) or (not backtest and (chosen or {"x", "z"} & {*names})):
            raise DataError(
                f"The table may hold losses, or forecasts of {found.actual!r}. {SAY_WHICH}"
            )
    return found


def names_a_loss(name: Hashable) -> bool:
    """Whether `name` is one such as "tcn_loss"."""
    return bool(_LIKE_A_LOSS.fullmatch(fold(name)))


def _by_model(names: list[Any]) -> tuple[dict[Any, Any], dict[Any, dict[float, Any]]]:
    """Point forecasts, and the quantiles in columns such as Model-lo-80 or Model-q-10."""
    matches = {name: _QUANTILE.fullmatch(str(name).strip()) for name in names}
    plain = {fold(name): name for name, match in matches.items() if not match}
    quantiles: dict[Any, dict[float, Any]] = {}
    for name, match in ((name, match) for name, match in matches.items() if match):
        number, kind = float(match[4]), (match[2] or match[3]).lower()
        q = {"lo": 0.5 - number / 200, "hi": 0.5 + number / 200, "q": number / 100}.get(
            kind, number
        )
        if not 0 < q < 1:
            raise DataError(f"Column {name!r} is named for a level that is not between 0 and 100%.")
        model = plain.get(fold(match[1]), match[1])
        model = next((known for known in quantiles if fold(known) == fold(model)), model)
        quantiles.setdefault(model, {})[round(q, 9)] = name
    medians = {f"{fold(model)}_median": model for model in quantiles if fold(model) not in plain}
    return {medians.get(fold(n), n): n for n in names if not matches[n]}, quantiles


def fold(name: Hashable) -> str:
    """`name` without its letter case, and with one spelling of a break between words."""
    return re.sub(r"[-\s_]+", "_", str(name).strip().casefold())


def find(wanted: Any, names: Sequence[Any]) -> Any:
    """The column called `wanted`, in any letter case. "#3" is the third."""
    found = [name for name in names if name == wanted]
    found = found or [name for name in names if fold(name) == fold(wanted)]
    found = found or [name for at, name in enumerate(names, 1) if wanted == f"#{at}"]
    if len(found) > 1:
        raise DataError(f"Several columns are called {wanted!r}. Give each its own name.")
    if not found:
        known = _checks.suggest(wanted, map(str, names[:50]))
        raise DataError(f"There is no column {wanted!r}. {known}")
    return found[0]


def _listed(given: Any) -> list[Any]:
    if given is None or given is False:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
