"""The forecasters that `forecast` enters, and the settings that each may take."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tempgen_jax as tg

MEAN, DRIFT, LAST, SEASON = "training mean", "mean change", "last value", "last season"
RIDGE, TCN, HYBRID = "ridge", "TCN", "hybrid"
RULES = (MEAN, DRIFT, LAST, SEASON)
SIMPLEST_FIRST = (*RULES, RIDGE, TCN, HYBRID)
TWIN = {RIDGE: HYBRID, HYBRID: RIDGE}  # a hybrid that keeps its start is its ridge
_OF_RIDGE = {"lags": int, "centre": bool, "penalty": float}
_OF_TCN = {"depth": int, "learning_rate": float, "dropout": float}
TUNED = _OF_RIDGE | _OF_TCN

_NO_WEIGHTS = 1e20  # a penalty that leaves only the intercept
_SHORT = 64  # lags. The mean of a longer window is steady, so centring on it costs little
_RANGES = {"learning_rate": (3e-4, 3e-2), "dropout": [0.0, 0.1, 0.3]}  # under a budget in seconds

Grid = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Entrants:
    """Grids for `tg.sweep` and `tg.tune`. All have `n` training targets."""

    n: int
    apart: bool  # whether each channel is forecast from its own past
    mean: str  # its name: after differences, it is that of the changes
    season: int | None
    windows: tuple[int, ...]  # ridge's, the shortest first
    penalties: tuple[float, ...]
    depths: tuple[int, ...]
    width: int
    rates: tuple[float, ...]
    context: int

    def model(self, name: str) -> Any:
        """Before any axis has changed it."""
        if name in (LAST, SEASON):
            return tg.Naive(self.season or 1) if name == SEASON else tg.Naive()
        ridge, tcn = tg.Ridge(self.windows[0], centre=True), tg.TCN(depth=1, width=self.width)
        models = {RIDGE: ridge, TCN: tcn, HYBRID: tg.Hybrid(ridge, tcn)}
        found = models.get(name, tg.Ridge(1, _NO_WEIGHTS, bias=True))
        return tg.PerChannel(found) if self.apart else found

    def grid(self, name: str, **axes: Any) -> Grid:
        """Of one model."""
        return {"model": {name: self.model(name)}, **axes, "n": self.n}

    def point(self, trial: Mapping[str, Any]) -> Grid:
        """The grid that holds only the setting of a row of the table."""
        return self.grid(trial["model"], **settings_of(trial))

    def solved(self) -> list[Grid]:
        """Centring follows a trend, but a steady series does better to revert to its mean."""
        rules = [self.grid(name) for name in [self.mean, LAST] + [SEASON] * bool(self.season)]
        windows = {True: list(self.windows), False: [self.windows[0]]}
        return rules + [
            self.grid(RIDGE, lags=lags, centre=centre, penalty=list(self.penalties))
            for centre, lags in windows.items()
            if centre or lags[0] <= _SHORT
        ]

    def tcn(self, ranges: bool = False) -> Grid:
        """With `ranges`, for `tg.tune`."""
        axes = _RANGES if ranges else {"learning_rate": list(self.rates)}
        return self.grid(TCN, depth=list(self.depths), **axes)

    def hybrid(self, ridge: Mapping[str, Any], depth: int | None = None) -> Grid:
        """On the settings of `ridge`, at about that `depth`. Without one, for `tg.tune`."""
        own = settings_of({**ridge, "model": RIDGE})
        fitting = [
            each
            for each in range(1, (depth or max(self.depths)) + 1)
            if tg.Hybrid(tg.Ridge(**own), tg.TCN(depth=each)).receptive_field <= self.context
        ]
        depths = sorted({min(each, fitting[-1]) for each in ([depth] if depth else self.depths)})
        slower = list(self.rates[: -(-len(self.rates) // 2)])  # it starts from a good forecast
        axes = {"learning_rate": slower} if depth else _RANGES
        return self.grid(HYBRID, **own, depth=depths, **axes)


def settings_of(trial: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were chosen for a row of the table. An older record has fewer."""
    kinds = {RIDGE: _OF_RIDGE, TCN: _OF_TCN, HYBRID: TUNED}.get(trial["model"], {})
    return {name: kind(trial[name]) for name, kind in kinds.items() if name in trial}
