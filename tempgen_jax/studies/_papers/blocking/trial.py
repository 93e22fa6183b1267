"""The work of `blocking`: each delay's anchors and cost, and how often its bound misses."""

import functools
import math
from typing import Any

import jax
import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.studies._framework.checkpoints import Keep, unkept

DELTA = 0.05
RULES = {"none": "no delay", "paper": "the paper's delay", "best": "the best delay"}
_BATCH = 100


def delays(process: Any, n: int, reaches: list[int]) -> pd.DataFrame:
    """For each reach and each rule for the delay: the anchors, their cost and their bound."""
    mixing, rows = tg.Mixing.of(process), []
    scale, rate = process.envelope
    envelope = tg.Mixing.exponential(rate, scale)
    for reach in reaches:
        best = tg.blocking(process, n, window=reach, delta=DELTA, route="anchors")
        rules = {"none": 0, "paper": tg.paper_delay(process, n), "best": int(best.spacing) - 1}
        for rule, delay in rules.items():
            anchors = n // (delay + 1)
            costs = {
                name: min(1.0, (anchors - 1) * bound.beta(delay + 1, reach))
                for name, bound in {"failure": mixing, "failure_envelope": envelope}.items()
            }
            left = DELTA - best.failure if rule == "best" else DELTA
            rows.append(
                {"window": reach, "rule": rule, "delay": delay, "anchors": anchors}
                | costs
                | {"radius": math.sqrt(-math.log(left) / (2 * anchors))}
            )
    return pd.DataFrame(rows)


def misses(process: Any, n: int, table: Any, paths: int, keep: Keep = unkept) -> np.ndarray:
    """For each row of `table`, on how many paths the true risk exceeds the bound."""
    length = n + int(table["window"].max())
    sample = jax.jit(jax.vmap(lambda key: process.sample(key, length)[:, 0]))
    keys = jax.random.split(jax.random.key(0), paths)

    def batch(first: int) -> np.ndarray:
        counts = np.zeros(len(table), int)
        values = np.asarray(sample(keys[first : first + _BATCH]), np.float64)
        sums = np.pad(values, ((0, 0), (1, 0))).cumsum(axis=1)
        for index, row in enumerate(table.itertuples()):
            anchors = slice(row.delay, n, row.delay + 1)
            losses = sums[:, row.window + 1 :][:, anchors] > sums[:, anchors]
            counts[index] = np.sum(losses.mean(axis=1) + row.radius < 0.5)
        return counts

    firsts = range(0, paths, _BATCH)
    return np.sum([keep(first, functools.partial(batch, first)) for first in firsts], axis=0)
