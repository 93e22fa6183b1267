import json

import numpy as np
import pytest

from tempgen_jax import stats
from tempgen_jax.stats._verdicts.intervals import pair_interval, signed_interval
from tempgen_jax.stats._verdicts.summary import LossSummary

A, B, C = np.random.default_rng(0).exponential(size=(3, 500))


def test_a_contrast_of_summaries_is_the_summary_of_the_contrast():
    a, b, c = (LossSummary.of(x, 3) for x in (A, B, C))
    series = (A + B) / 2 - 2 * C
    found, expected = LossSummary.average([a, b]) - c * 2, LossSummary.of(series, 3)
    for part in "means", "cosines", "bins":
        np.testing.assert_allclose(getattr(found, part), getattr(expected, part), atol=1e-13)
    assert found.extremes[0] <= series.min() and series.max() <= found.extremes[1]
    assert signed_interval(found).high == pytest.approx(stats.mean_over_time(series, 3).high)


@pytest.mark.parametrize(("steps", "horizon"), [(500, 1), (500, 24), (5, 2), (1, 9)])
def test_plain_numbers_give_the_same_intervals(steps, horizon):
    a, b = (LossSummary.of(x[:steps], horizon) for x in (A, B))
    back = [LossSummary.from_list(json.loads(json.dumps(one.to_list()))) for one in (a, b)]
    np.testing.assert_allclose(pair_interval(*back), pair_interval(a, b), rtol=1e-4)


def test_a_summary_for_each_seed_gives_the_ranking_of_the_trials():
    seeds = LossSummary.over_seeds([LossSummary.of(A), LossSummary.of(1.1 * A)])
    found = pair_interval(seeds, LossSummary.of(C))
    expected = stats.rank_trials({"a": [A, 1.1 * A], "c": [C]}).pairs.iloc[0, 2:]
    assert list(map(float, found)) == pytest.approx(expected.tolist())


def test_summaries_of_other_steps_do_not_combine():
    with pytest.raises(ValueError, match="same steps"):
        pair_interval(LossSummary.of(A), LossSummary.of(B, 2))
