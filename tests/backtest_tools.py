"""Small backtests in the layout of Nixtla's cross_validation."""

import numpy as np
import pandas as pd


def backtest(series=4, cutoffs=30, stride=2, leads=5, seed=0):
    """Random walks, forecast by their last value and by a biased copy of it."""
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(series, 20 + cutoffs * stride + leads)).cumsum(1).round(3)
    own, cut, lead = np.indices((series, cutoffs, leads)).reshape(3, -1)
    cut, ids = 19 + cut * stride, np.array([f"s{i}" for i in range(series)])
    last, spread = walks[own, cut], (1.28 * np.sqrt(lead + 1)).round(3)
    table = {"unique_id": ids[own], "ds": cut + lead + 1, "cutoff": cut}
    table |= {"y": walks[own, cut + lead + 1], "Last": last}
    table |= {"Last-lo-80": last - spread, "Last-hi-80": last + spread, "High": last + 2}
    table |= {"High-lo-80": last + 1, "High-hi-80": last + 3}
    own, time = np.indices(walks.shape).reshape(2, -1)
    history = pd.DataFrame({"unique_id": ids[own], "ds": time, "y": walks.ravel()})
    return pd.DataFrame(table).round(3), history


def dated(table, step="D", start="2024-01-01"):
    """The table with dates for its whole-number times."""
    days = pd.date_range(start, periods=table["ds"].max() + 1, freq=step)
    return table.assign(**{name: days[table[name]] for name in ("ds", "cutoff") if name in table})
