import json
import math

import numpy as np
import pandas as pd
import pytest
from trial_tools import close_pair, noise, recorded

import tempgen_jax as tg
from tempgen_jax.stats import over_time

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")


def cells(losses, **options):
    return dict(list(over_time.with_cosines(*recorded(losses, **options)).groupby("model")))


def sides(losses, column="test_loss"):
    return [over_time.by_seed(rows, column) for rows in cells(losses).values()]


def ends(found):
    return found.low, found.high


@pytest.mark.parametrize("seeds", [1, 4])
def test_cosines_give_the_intervals_of_the_whole_losses(seeds):
    rng = np.random.default_rng(1)
    a, b = noise(rng, 2, 1, 3000) ** 2 * rng.uniform(0.95, 1.05, (2, seeds, 1))
    table, details = recorded({"a": a, "b": b}, horizon=3)
    stored = json.loads(json.dumps(details["cosines"].to_dict("list")))
    table = over_time.with_cosines(table, {"cosines": pd.DataFrame(stored)})
    own = table[table["model"] == "a"]
    first, second = (over_time.by_seed(rows, "test_loss") for _, rows in table.groupby("model"))
    for found, values in (
        (over_time.mean_of(own, "test_loss"), a),
        (over_time.mean_of(own, "gap"), a - 1),
        (over_time.difference(first, second), a - b),
    ):
        assert ends(found) == pytest.approx(ends(tg.stats.mean_over_time(values, 3)), rel=1e-4)
    pair = tg.stats.rank_trials({"a": a, "b": b}, 3).pairs.iloc[0]
    expected = pair["ratio_low"], pair["ratio_high"]
    assert ends(over_time.ratio(first, second)) == pytest.approx(expected, rel=1e-4)


def test_a_ratio_of_gaps_ends_where_their_difference_stops_holding_zero():
    a, b = noise(np.random.default_rng(2), 2, 3, 2000) ** 2 * [[[1.5]], [[1]]]
    found = over_time.ratio(*sides({"a": a, "b": b}, "gap"))
    low, high = (tg.stats.mean_over_time(a - 1 - r * (b - 1)) for r in ends(found))
    assert found.low < found.value < found.high
    assert (low.low, high.high) == pytest.approx((0, 0), abs=1e-4)
    unbounded = over_time.ratio(*sides({"a": a, "b": b / b.mean() + 1e-3}, "gap"))
    assert ends(unbounded) == (-math.inf, math.inf)


def test_any_statistic_is_widened_as_its_contrast_is():
    losses = dict(zip((1, 3), noise(np.random.default_rng(3), 2, 4, 2000) ** 2, strict=True))
    table = over_time.with_cosines(*recorded(losses, "depth"))
    found = over_time.widened(lambda t: tg.stats.line("depth", "gap", t).slope, table, "gap")
    oracle = tg.stats.mean_over_time((losses[3] - losses[1]) / 2)
    assert ends(found) == pytest.approx(ends(oracle), rel=1e-4)


@pytest.mark.parametrize("kept", [0, 5])
def test_seeds_that_share_a_test_period_give_no_contrast_alone(kept):
    table, details = recorded(dict(zip((1, 2), close_pair(), strict=True)), "depth")
    table = over_time.with_cosines(table, {"cosines": details["cosines"][:kept]})
    each = dict(list(table.groupby("depth")))
    a, b = (over_time.by_seed(rows, "test_loss") for rows in each.values())
    slope = over_time.widened(lambda t: tg.stats.line("depth", "gap", t).slope, table, "gap")
    for found in over_time.difference(a, b), over_time.ratio(a, b), slope:
        assert math.isfinite(found.value) and np.isnan(ends(found)).all()
    assert over_time.rank(each) is None and over_time.covers(table) == "seeds"


@pytest.mark.parametrize("run", range(6))
def test_cells_are_ranked_as_their_whole_losses_are(run):
    rng = np.random.default_rng(run)
    errors = noise(rng, 1500) + 0.5 * noise(rng, 5, 1, 1500)
    scales = np.array([1, 1.05, 1.15, 1.3, 2])[:, None, None] * rng.normal(1, 0.01, (5, 3, 1))
    losses = dict(zip("abcde", errors**2 * scales, strict=True))
    losses["twin"] = losses["b"]
    found, oracle = over_time.rank(cells(losses, horizon=2)), tg.stats.rank_trials(losses, 2)
    assert found.may_be_best == list(oracle.table.query("may_be_best")["model"])
    assert found.needed == over_time.Needed.of(oracle)
    numbers = ["ratio", "ratio_low", "ratio_high", "p"]
    pd.testing.assert_frame_equal(found.pairs[numbers], oracle.pairs[numbers], rtol=1e-3)
    others = over_time.against(found.pairs, "c")
    assert others["ratio"]["e"] == pytest.approx(losses["e"].mean() / losses["c"].mean())
    assert others["difference"]["a"] == pytest.approx(losses["a"].mean() - losses["c"].mean())


@pytest.mark.slow
def test_ratios_and_folds_cover_over_time_and_over_seeds_alone_they_do_not():
    rng, runs, covered = np.random.default_rng(2), 200, []
    for _ in range(runs):
        shared, own, later = noise(rng, 3, 1000)
        jitter = 1 + 0.003 * rng.normal(size=(3, 1))
        losses = {"a": jitter * (shared + own) ** 2, "b": np.tile(shared**2, (3, 1))}
        each = cells(losses | {"short": jitter * later[:300] ** 2})
        a, b = (over_time.by_seed(each[name], "test_loss") for name in "ab")
        folds = over_time.mean_of(pd.concat([each["b"], each["short"]]), "test_loss")
        found = [(over_time.ratio(a, b), 2), (folds, 1 / 0.51)]
        found.append((tg.stats.ratio(a.values, b.values), 2))
        covered.append([one.low <= truth <= one.high for one, truth in found])
    *timed, seeds = np.mean(covered, axis=0)
    assert min(timed) > 0.95 - 2 * math.sqrt(0.05 * 0.95 / runs) and seeds < 0.3
