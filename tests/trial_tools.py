"""Tables of trials on a recording, made from given losses."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tempgen_jax import stats
from tempgen_jax.stats import over_time


def noise(rng, *shape):
    return lfilter([1], [1, -0.7], rng.normal(size=shape))


def recorded(losses, axis="model", horizon=1):
    """The table and the details of trials with these losses, each of shape (seeds, time)."""
    each = {
        (name, seed): pd.Series(own) for name, x in losses.items() for seed, own in enumerate(x)
    }
    table = pd.DataFrame(
        {axis: name, "seed": seed, "status": "ok", "train_start": 0, "trial": f"{name}-{seed}"}
        | {"test_loss": own.mean(), "gap": own.mean() - 1}
        for (name, seed), own in each.items()
    )
    units = {f"{name}-{seed}": stats.by_unit(own, horizon) for (name, seed), own in each.items()}
    return table, over_time.cosines_of(table, lambda _: units)


def steady(table, *baselines):
    """`table` with trials' names, and the details of losses that never vary: only seeds count."""
    table = table.assign(trial=table.index.astype(str))
    flat = stats.by_unit(pd.Series(np.ones(30)))
    details = over_time.cosines_of(table, lambda trials: dict.fromkeys(trials, flat))
    for name in baselines:
        details["cosines"][name] = details["cosines"]["test_loss"]
    return table, details


def close_pair():
    """Two losses that only their seeds tell apart."""
    a, b = noise(np.random.default_rng(4), 2, 2000) ** 2
    jitter = np.array([[0.999], [1], [1.001]])
    return a * jitter, b * jitter * 1.02 * a.mean() / b.mean()
