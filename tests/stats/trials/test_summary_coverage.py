"""How often a summary on a recording misses the mean loss. Run this file for the manual's table."""

import math

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax import stats
from tempgen_jax.stats import over_time

SEEDS, SPREAD = 3, 0.02
PROCESSES = {"AR(1)": tg.AR1(0.8), "GARCH": tg.GARCH(), "switching": tg.Switching()}


def squares(kind, runs):
    """Losses of mean 1: of 2,000 steps, or of 20 series that share half their variance."""
    if kind != "panel":
        keys = jax.random.split(jax.random.key(0), runs)
        paths = jax.vmap(lambda key: PROCESSES[kind].sample(key, 2000))(keys)
        return (pd.Series(path[:, 0] ** 2) for path in np.asarray(paths, float))
    shocks = np.random.default_rng(0).normal(size=(runs, 21, 250))
    shocks = 0.6 * lfilter([1], [1, -0.8], shocks)[..., 50:]
    index = pd.MultiIndex.from_product([range(20), range(200)], names=["id", "time"])
    return (pd.Series(((x[0] + x[1:]) ** 2 / 2).ravel(), index) for x in shocks)


def misses(kind, runs):
    """The shares that miss: of the test loss, of the gap, and of the test loss over seeds alone."""
    rng, found = np.random.default_rng(1), []
    table = pd.DataFrame({"seed": range(SEEDS), "train_start": 0, "trial": list("abc")})
    for losses in squares(kind, runs):
        each = {name: losses * rng.normal(1, SPREAD) for name in table["trial"]}
        means = np.array([one.mean() for one in each.values()])
        bare = table.assign(test_loss=means, gap=means - 1)
        units = {name: stats.by_unit(one) for name, one in each.items()}
        timed = over_time.with_cosines(bare, over_time.cosines_of(bare, lambda _, x=units: x))
        cases = (timed, "test_loss", 1), (timed, "gap", 0), (bare, "test_loss", 1)
        ends = [(stats.summarise(x, name).iloc[0], truth) for x, name, truth in cases]
        found.append([not one["low"] <= truth <= one["high"] for one, truth in ends])
    return np.mean(found, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["GARCH", "panel"])
def test_a_summary_holds_its_level_where_seeds_alone_do_not(kind):
    loss, gap, seeds = misses(kind, runs := 100)
    assert max(loss, gap) < 0.05 + 2 * math.sqrt(0.05 * 0.95 / runs) and seeds > 0.3


if __name__ == "__main__":
    for name in [*PROCESSES, "panel"]:
        print(name, *(f"{100 * share:.1f}" for share in misses(name, 1000)), flush=True)
