import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.studies._framework.claims import UNLEARNT, Claim, above
from tempgen_jax.studies._papers import depths
from tempgen_jax.studies._papers.depths import by_depth, judge_reduction, reduction

CLAIM = Claim("It shrinks.", above()).judge


def trials(shrink, seed=0, noise=0.05):
    """The gap of side 1 is that of side 0, reduced by `shrink[depth]`. Seeds share some noise."""
    table = pd.DataFrame(
        itertools.product(shrink, (0, 1), range(12)), columns=["depth", "side", "seed"]
    )
    random = np.random.default_rng(seed)
    error = random.normal(0, noise, len(table)) + random.normal(0, noise, 12)[table["seed"]]
    gap = table["depth"] * (1 - table["depth"].map(shrink) * table["side"] + error)
    return table.assign(gap=gap, status="ok", test_loss=0.5, mean_loss=1.0)


def judged(table):
    return judge_reduction(CLAIM, table, "gap", "side", 0, 1)


@pytest.mark.parametrize(
    ("shrink", "listed"),
    [
        ((0.5, 0.5), ["It shr"]),
        ((0.2, 0.6), ["It shr", "Depth ", "Depth "]),
        ((0.2, -0.2), ["Depth "] * 2),
    ],
)
def test_depths_are_pooled_listed_too_or_only_listed(shrink, listed):
    table = trials(dict(zip((2, 4), shrink, strict=True)))
    found = judged(table)
    assert [one.claim[:6] for one in found.reported] == listed
    assert [one.ours.value for one in found.depths.values()] == pytest.approx(shrink, abs=0.06)
    statistic = functools.partial(reduction, column="gap", axis="side", base=0, other=1)
    assert by_depth(CLAIM, statistic, table, ["side"]).agree == found.agree  # the jackknife


def test_a_clear_effect_is_not_pooled_with_an_unclear_one_on_the_other_side():
    found = judged(trials({2: 0.3, 4: 0.015}))
    assert found.depths[4].ours.value < 0 < found.depths[4].ours.high
    assert found.pooled is None


def test_equal_groups_are_told_apart_at_most_one_time_in_twenty():
    random, runs = np.random.default_rng(0), 400
    draws = random.normal(size=(runs, 3, 8)) * [[1], [2], [4]] + random.normal(size=(runs, 1, 8))
    groups = ([tg.stats.over_time.BySeed(pd.Series(x)) for x in run] for run in draws)
    alarms = np.mean([not depths.agree(each) for each in groups])
    assert 0.01 < alarms < 0.05 + 3 * np.sqrt(0.05 * 0.95 / runs)


def test_a_depth_that_has_not_learnt_weighs_on_no_verdict():
    table = trials({2: 0.5, 4: -3.0})
    table.loc[(table["depth"] == 4) & (table["side"] == 0), "test_loss"] = 1.1
    found = judged(table)
    assert found.pooled.ours == found.depths[2].ours
    assert (found.pooled.direction, found.depths[4].direction) == ("supported", "inconclusive")
    assert "It rests on depth 2" in found.pooled.note
    assert judged(trials({2: 0.5}).assign(test_loss=1.0)).pooled.withheld == UNLEARNT
