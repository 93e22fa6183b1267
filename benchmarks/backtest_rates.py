"""How often `tg.rank` names a winner on simulated backtests, and `tg.monitor` misses on panels.

A quarter of each shock's variance is shared by all series, with lag-1 correlation rho. Scales are
lognormal, and series start at different cutoffs. One model is 1 too low. The other is 1 too high,
which is a tie, or 2 too high.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import signal

import tempgen_jax as tg
from _output import is_smoke, save

LEADS = 8
PANELS = [  # cutoffs, stride, series, rho
    *[(1, 8, 100, 0), (3, 8, 100, 0), (10, 8, 50, 0), (20, 8, 50, 0), (20, 2, 50, 0)],
    *[(100, 8, 3, 0), (3, 8, 50, 0.9), (5, 8, 50, 0.9), (20, 8, 20, 0.9), (100, 1, 3, 0.9)],
]


def backtest(rng: np.random.Generator, cutoffs: int, stride: int, count: int, rho: float) -> dict:
    steps = (cutoffs - 1) * stride + LEADS
    shared = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=steps + 200))[200:]
    shocks = shared / 2 + np.sqrt(0.75) * rng.normal(size=(count, steps))
    errors = np.lib.stride_tricks.sliding_window_view(shocks, LEADS, 1)[:, ::stride].cumsum(2)
    first = rng.integers(0, cutoffs // 2 + 1, count) * (np.arange(count) > 0)
    own, cutoff, lead = np.indices(errors.shape).reshape(3, -1)
    scale = rng.lognormal(0, 0.5, count)[own]  # that of the squared error has deviation 1
    table = {"unique_id": own, "ds": cutoff * stride + lead + 1, "cutoff": cutoff * stride}
    table |= {"y": scale * errors.ravel(), "low": -scale, "tied": scale, "worse": 2 * scale}
    return {name: column[cutoff >= first[own]] for name, column in table.items()}


def winners(rng: np.random.Generator, panel: tuple, paths: int) -> dict[str, float]:
    found = []
    for _ in range(paths):
        table, row = backtest(rng, *panel), {}
        for independent in (False, True):
            for name, rival in (("false", "tied"), ("found", "worse")):
                kept = tg.rank(table, models=["low", rival], independent=independent).table
                kept = set(kept["model"][kept["may_be_best"]])
                row[name + " by plain t" * independent] = (
                    len(kept) == 1 if rival == "tied" else kept == {"low"}
                )
        found.append(row)
    return (100 * pd.DataFrame(found).mean()).to_dict()


def misses(rng: np.random.Generator, paths: int) -> dict[str, float]:
    """20 series on 100 dates, whose 0-1 losses mostly follow a fresh shock each date."""
    index = pd.MultiIndex.from_product([range(100), range(20)], names=["time", "id"])
    found = []
    for _ in range(paths):
        shocks = rng.normal(size=(100, 1)) + rng.normal(0, 0.5, (100, 20))
        losses = pd.Series(shocks.ravel() > 0, index, float)
        ways = {"IDs and dates": losses, "dates": losses.droplevel("id"), "rows": losses.to_numpy()}
        seen = {name: tg.monitor(one, horizon=1) for name, one in ways.items()}
        found.append({n: ((s.lower > 0.5) | (s.upper < 0.5)).any() for n, s in seen.items()})
    return (100 * pd.DataFrame(found).mean()).to_dict()


def main() -> None:
    smoke = is_smoke(__doc__)
    warnings.simplefilter("ignore", tg.TempgenWarning)
    rng, paths, rates = np.random.default_rng(0), 2 if smoke else 500, {}
    for panel in PANELS:
        rates[str(panel)] = winners(rng, panel, paths)
        print(panel, {name: round(x, 1) for name, x in rates[str(panel)].items()}, flush=True)
    print("monitor's misses, given", monitored := misses(rng, paths // 2))
    ax = tg.plot.figure()
    pd.DataFrame(rates).T.plot.barh(ax=ax, xlabel="%", ylabel="cutoffs, stride, series, rho")
    save("backtest_rates", {"paths": paths, "rank": rates, "monitor": monitored}, ax, smoke)


if __name__ == "__main__":
    main()
