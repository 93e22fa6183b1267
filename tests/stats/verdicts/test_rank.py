import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import tempgen_jax as tg
from tempgen_jax.stats import mean_over_time, rank_seeds, rank_trials
from tempgen_jax.stats._verdicts.intervals import pair_interval
from tempgen_jax.stats._verdicts.rank import rank
from tempgen_jax.stats._verdicts.spectra import time_error
from tempgen_jax.stats._verdicts.summary import LossSummary

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.errors.TempgenWarning")
A, B, C = np.random.default_rng(0).exponential(size=(3, 1000)) * [[1], [1], [2]]


def ar(rng, rho, *shape):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=shape))


def covers(row, truth):
    return row["low"] <= truth <= row["high"]


def test_each_row_is_the_interval_of_its_own_series():
    losses = {"c": C, "a": A, "b": B}
    found = tg.rank(losses, horizon=40, confidence=0.9)
    assert list(found.table) == ["model", "loss", "low", "high", "may_be_best"]
    assert found.table["loss"].is_monotonic_increasing and found.warnings == ()
    for model, *numbers, may_be_best in found.table.to_numpy():
        expected = dataclasses.astuple(mean_over_time(losses[model], 40, 0.9))
        assert numbers == pytest.approx(expected[:3]) and may_be_best == (model != "c")
    assert "may be as good" in str(found).splitlines()[0]
    assert "Approximate 90% intervals over time" in str(found)


def test_positive_losses_are_compared_by_their_ratio():
    se, freedom = time_error(LossSummary.of(A / A.mean() - C / C.mean(), 2).cosines, 1000, 2)
    log, half = np.log(A.mean() / C.mean()), stats.t(freedom).ppf(0.95) * se
    total = mean_over_time(A + C, 2, 0.9)
    found = tg.rank({"a": A, "c": C}, 2, 0.9)
    expected = {
        "ratio": np.exp(log),
        "ratio_low": np.exp(log - half),
        "ratio_high": np.exp(log + half),
        "difference": A.mean() - C.mean(),
        "low": np.tanh((log - half) / 2) * total.high,
        "high": np.tanh((log + half) / 2) * total.low,
        "p": 2 * stats.t(freedom).sf(-log / se),
    }
    pair = found.pairs.iloc[0, 2:].to_dict()
    # A summary bounds the largest total by the sum of the two largest losses.
    assert 1 <= pair.pop("low") / expected.pop("low") < 1.01
    assert pair == pytest.approx(expected, rel=1e-9)
    assert str(found).index(" ratio ") < str(found).index(" difference ")


def test_signed_losses_are_compared_by_their_difference():
    found = tg.rank({"a": A - 1, "b": B})
    pair, expected = found.pairs.iloc[0], dataclasses.astuple(mean_over_time(A - 1 - B))
    assert pair[["difference", "low", "high"]].tolist() == pytest.approx(expected[:3])
    assert pair[["ratio", "ratio_low", "ratio_high"]].isna().all() and "ratio" not in str(found)


def test_elimination_steps_down():
    """The middle model survives Bonferroni's level for 3 pairs, but not that for the last one."""
    p = tg.rank({"a": A, "b": 1.1 * B}).pairs["p"][0]
    losses = {"a": A, "b": 1.1 * B, "c": 3 * C}
    for level, left in (2 * p, ["a"]), (0.9 * p, ["a", "b"]):
        found = tg.rank(losses, confidence=1 - level)
        assert found.table.query("may_be_best")["model"].tolist() == left
        assert found.threshold == pytest.approx(level)


def test_too_few_windows_name_no_winner():
    found = rank({"a": A[:8], "far": A[:8] + 100}, 3, unit="cutoff")
    assert found.table["may_be_best"].all() and found.steps_needed == 9
    assert found.table[["low", "high"]].isna().all(axis=None) and found.pairs["p"].isna().all()
    assert found.pairs["ratio"][0] == pytest.approx(A[:8].mean() / (A[:8].mean() + 100))
    assert "no winner can be named from 8 cutoffs" in found.verdict
    assert "at least 9 cutoffs" in found.verdict and "nan" not in str(found)
    assert rank({"a": A[:9], "b": B[:9]}, 3).pairs["p"].notna().all()


def test_the_text_says_what_the_verdict_is_about():
    def words(found):
        return " ".join(str(found).split())

    assert "conditions like those of these 1,000 steps." in words(rank({"a": A, "b": B}))
    text = words(rank_trials({"a": [A], "b": [B]}, unit="record", about="other records"))
    assert "over records, from 1,000 records. The verdict is about other records." in text


def test_an_undecided_verdict_gives_the_margin_and_what_would_decide():
    a, b = A / A.mean(), B / B.mean()
    found = tg.rank({"a": 0.96 * a, "b": b})
    assert "It is 4% below that of b. If that margin holds, about" in found.verdict
    assert found.steps_needed > 1000 and found.seeds_needed == 1
    assert "a thousand times" in tg.rank({"a": 0.9999 * a, "b": b}).verdict
    found = rank_trials({"a": np.outer([0.4, 0.6, 0.8], a), "b": [b]})
    assert "The seeds limit this" in found.verdict
    assert found.steps_needed == 1000 and 3 < found.seeds_needed < 8


@pytest.mark.slow
def test_the_data_that_it_asks_for_decide_about_half_the_time():
    rng, runs = np.random.default_rng(0), 80

    def ranked(steps, exact):
        losses = rng.exponential(size=(steps, 2))
        return tg.rank(losses / (losses.mean(axis=0) if exact else 1) * [0.95, 1])

    steps = int(np.median([ranked(500, True).steps_needed for _ in range(20)]))
    decided = np.mean([not ranked(steps, False).table["may_be_best"].all() for _ in range(runs)])
    assert abs(decided - 0.5) < 3 * 0.5 / np.sqrt(runs)


def test_a_lead_that_a_few_large_losses_could_undo_is_refused():
    spiked = 0.5 * A + 100 * (np.arange(1000) == 500)
    with pytest.warns(tg.TempgenWarning, match="spiked loses heavily to b.*absolute or a capped"):
        found = tg.rank({"spiked": spiked, "b": B})
    assert found.table["may_be_best"].all() and "too heavy-tailed" in found.verdict
    assert found.pairs["p"][0] > 0.05 and found.pairs["ratio_high"][0] > 1
    # Unseen losses of the loser would only add to the lead, and a large lead survives them.
    for losses in {"a": 0.3 * B, "spiked": spiked}, {"spiked": spiked, "c": 50 * C}:
        found = tg.rank(losses)
        assert found.table["may_be_best"].tolist() == [True, False] and not found.warnings


@pytest.mark.slow
@pytest.mark.parametrize("steps", [3, 12, 20])
def test_short_dependent_losses_that_tie_seldom_have_a_winner(steps):
    runs = 2000
    x = ar(np.random.default_rng(0), 0.8, runs, 100 + steps)[:, -steps - 1 :]
    losses = x[:, 1:] ** 2, (x[:, 1:] - x[:, :-1] / 2) ** 2 / 0.45
    p = pair_interval(*(LossSummary.stack(map(LossSummary.of, a)) for a in losses)).p
    assert np.mean(p < 0.05) < 0.05 + 2 * np.sqrt(0.05 * 0.95 / runs)


@pytest.mark.slow
def test_an_infinite_variance_seldom_gives_a_false_winner():
    rng, runs = np.random.default_rng(0), 2000
    losses = rng.standard_t(3, (runs, 1000)) ** 2 / 3, rng.normal(size=(runs, 1000)) ** 2
    p = pair_interval(*(LossSummary.stack(map(LossSummary.of, a)) for a in losses)).p
    assert np.mean(p < 0.05) < 0.05 + 3 * np.sqrt(0.05 * 0.95 / runs)


def test_every_kind_of_table_gives_the_same():
    array, expected = np.c_[A, C], tg.rank({"a": A, "c": C}).pairs
    frame = pd.DataFrame({"a": A, "c": C})
    for losses in (frame, frame.astype("Float64"), tg.Series(array, ("a", "c"))):
        pd.testing.assert_frame_equal(tg.rank(losses).pairs, expected)
    assert tg.rank(array).pairs.iloc[0].tolist() == pytest.approx([0, 1, *expected.iloc[0, 2:]])


def test_twins_count_as_one_model():
    found = tg.rank({"a": A, "twin": A.copy(), "c": C})
    assert found.threshold == pytest.approx(0.05)
    assert found.pairs.iloc[0].tolist() == ["a", "twin", 1, 1, 1, 0, 0, 0, 1]
    assert found.table["may_be_best"].tolist() == [True, True, False]
    assert "a and twin have the same losses" in str(found)


def test_a_constant_ratio_or_difference_is_certain_and_rounding_is_no_difference():
    found = tg.rank({"a": A, "more": A * 1.000001, "rounded": A * 3.3 / 3.3})
    assert found.pairs["p"].tolist() == [0, 1, 0] and found.warnings == ()
    for a in A[:10] - 1, A[:10]:
        pair = tg.rank({"a": a, "more": a + 0.1}).pairs.iloc[0]
        assert pair[["difference", "low", "high", "p"]].tolist() == pytest.approx([-0.1] * 3 + [0])
    assert pair["ratio"] == pytest.approx(a.mean() / (a.mean() + 0.1))
    assert 0 <= pair["ratio_low"] < pair["ratio"] < pair["ratio_high"] < 1


@pytest.mark.parametrize("unit", [1e-200, 1e90])
def test_the_unit_does_not_matter(unit):
    found, expected = (tg.rank({"a": A * u, "b": B * u}).pairs.iloc[0] for u in (unit, 1))
    assert (found["p"], found["low"] / unit) == pytest.approx((expected["p"], expected["low"]))


def test_one_model_and_a_constant_loss():
    found = tg.rank(A)
    assert found.pairs.empty and found.table["may_be_best"].all() and "only model" in str(found)
    found = tg.rank({"perfect": 0 * A, "a": A})
    assert "perfect never varies" in found.warnings[0] and "beats a" in found.verdict


def test_a_hole_drops_its_row_for_every_model():
    holed = np.where(np.arange(1000) % 100, A, np.nan)
    with pytest.warns(tg.TempgenWarning, match="10 of 1,000 steps lack a loss"):
        found = tg.rank({"a": holed, "b": B})
    kept = ~np.isnan(holed)
    pd.testing.assert_frame_equal(found.table, tg.rank({"a": A[kept], "b": B[kept]}).table)
    assert found.steps == 990 and "10 of 1,000" in str(found)


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        ({"a": A, "b": B[1:]}, "'a' has 1,000 steps and 'b' has 999"),
        ({str(k): A[:3] for k in range(5001)}, "at most 5,000"),
        (np.array([A, B]), "one row for each step"),
        ({"a": A, "b": np.append(B[1:], np.inf)}, "'b' are infinite at index 999"),
        ({"a": A, "b": B * np.nan}, "'b' are all missing"),
        ({"a": [1, np.nan] * 50, "b": [np.nan, 1] * 50}, "None of the steps"),
        ({}, "no losses"),
        (pd.DataFrame({"day": ["Monday"] * 1000, "a": A}), "'day' must be"),
        (pd.DataFrame(np.c_[A, B], columns=pd.Index(["a", "a"])), "Two columns"),
        ({"a": pd.Series(A), "b": pd.Series(B, index=range(1, 1001))}, "different indexes"),
    ],
)
def test_refusals(losses, message):
    with pytest.raises(tg.DataError, match=message):
        tg.rank(losses)


@pytest.mark.slow
def test_equal_models_are_seldom_ruled_out_or_warned_of():
    rng, runs = np.random.default_rng(0), 300
    found = [tg.rank(ar(rng, 0.5, 5, 1000).T) for _ in range(runs)]
    limit = 0.05 + 3 * np.sqrt(0.05 * 0.95 / runs)
    assert np.mean([not one.table["may_be_best"].all() for one in found]) < limit
    assert np.mean([bool(one.warnings) for one in found]) < limit


@pytest.mark.slow
@pytest.mark.parametrize("between_seeds", [0, 0.1, 1])
def test_seeds_and_time_are_covered_together(between_seeds):
    rng, runs, hits = np.random.default_rng(0), 300, 0
    for _ in range(runs):
        shared = ar(rng, 0.7, 2, 1, 500)
        own = between_seeds * rng.normal(size=(2, 5, 1)) + 0.3 * rng.normal(size=(2, 5, 500))
        found = rank_trials(dict(zip("ab", shared + own, strict=True)))
        hits += covers(found.pairs.iloc[0], 0)
    assert found.covers == "seeds and time"
    assert 0.95 - 3 * np.sqrt(0.05 * 0.95 / runs) < hits / runs < 1


@pytest.mark.parametrize("between_seeds", [0, 1e-9, 0.01, 0.1, 1e4])
@pytest.mark.parametrize("seeds", [2, 5])
def test_the_interval_reaches_zero_at_the_level_p(seeds, between_seeds):
    rng = np.random.default_rng(0)
    own = 0.2 + between_seeds * rng.normal(size=(seeds, 1))
    losses = {"a": own + rng.normal(size=500), "b": rng.normal(size=(1, 500))}
    pair = rank_trials(losses, confidence=1 - rank_trials(losses).pairs["p"][0]).pairs.iloc[0]
    assert min(abs(pair["low"]), abs(pair["high"])) < 1e-7 * abs(pair["difference"])


def test_one_seed_or_seeds_that_agree_give_time_alone():
    expected = tg.rank({"a": A, "b": B})
    for a, b in ((1, 1), (3, 3), (3, 1)):
        found = rank_trials({"a": np.tile(A, (a, 1)), "b": np.tile(B, (b, 1))})
        pd.testing.assert_frame_equal(found.pairs, expected.pairs)
        assert found.covers == ("time" if a == 1 else "seeds and time")


def test_a_diverged_seed_is_dropped_for_every_model():
    found = rank_trials({"a": [A, A * np.nan, B], "b": [C, A, C]})
    pd.testing.assert_frame_equal(found.pairs, rank_trials({"a": [A, B], "b": [C, C]}).pairs)
    assert "1 of 3 seeds" in found.warnings[0]
    with pytest.raises(tg.DataError, match="'a' has 2 seeds and 'b' has 3"):
        rank_trials({"a": [A, B], "b": [C, A, C]})


def test_seeds_alone_give_the_paired_t_test():
    found = rank_seeds({"a": [*A[:6], np.nan], "c": C[:7]})
    test = stats.ttest_rel(A[:6], C[:6])
    assert found.pairs.iloc[0, 6:].tolist() == pytest.approx([*test.confidence_interval(), test[1]])
    fieller = dataclasses.astuple(tg.stats.ratio(A[:30], C[:30]))[:3]
    assert rank_seeds({"a": A[:30], "c": C[:30]}).pairs.iloc[0, 2:5].tolist() == pytest.approx(
        fieller
    )
    assert found.covers == "seeds" and found.seeds == 6
    alone = rank_seeds({"a": [1.0], "b": [2.0]})
    assert alone.table["may_be_best"].all() and "One seed" in alone.warnings[0]


@pytest.mark.slow
def test_seeds_alone_are_covered():
    rng, runs = np.random.default_rng(0), 300
    draws = rng.normal(size=(runs, 2, 3)) + 5 * rng.normal(size=(runs, 1, 3))
    hits = [covers(rank_seeds({"a": a + 1, "b": b}).pairs.iloc[0], 1) for a, b in draws]
    assert abs(np.mean(hits) - 0.95) < 3 * np.sqrt(0.05 * 0.95 / runs)


def test_memory_does_not_grow_with_the_pairs():
    losses = np.random.default_rng(0).random((100_000, 20))
    tracemalloc.start()
    try:
        tg.rank(losses)
        assert tracemalloc.get_traced_memory()[1] < 2 * losses.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_many_pairs_take_little_memory_each():
    losses = np.random.default_rng(0).random((1000, 400))
    tracemalloc.start()
    try:
        pairs = tg.rank(losses).pairs
        assert tracemalloc.get_traced_memory()[1] < 600 * len(pairs)
    finally:
        tracemalloc.stop()
    last = tg.rank(losses[:, -2:]).pairs
    assert pairs.iloc[-1, 2:].tolist() == pytest.approx(last.iloc[0, 2:].tolist())


def test_the_belgian_prices_have_a_winner(real_data):
    table = pd.read_csv(real_data / "forecasts/belgium.csv.gz")
    losses = table[["LEAR Ensemble", "DNN Ensemble"]].sub(table["Real price"], axis=0).abs()
    found = tg.rank(losses, horizon=24)
    pair = found.pairs.iloc[0]
    assert (round(pair["difference"], 5), round(pair["p"], 4)) == (0.27019, 0.0012)
    assert found.table["may_be_best"].tolist() == [True, False] and not found.warnings


def test_ridge_beats_the_last_season_on_co2(real_data):
    values = pd.read_csv(real_data / "csv/co2_weekly.csv")["co2"].to_numpy()
    windows = np.lib.stride_tricks.sliding_window_view(values - np.nanmean(values), 61 + 13)
    train, test = windows[:1400][~np.isnan(windows[:1400]).any(axis=1)], windows[-384:]
    weights = np.linalg.solve(train[:, :61].T @ train[:, :61] + np.eye(61), train[:, :61].T @ train)
    forecasts = {"ridge": (test[:, :61] @ weights)[:, 61:], "season": test[:, 61 - 52 : -52]}
    found = tg.rank({k: ((x - test[:, 61:]) ** 2).mean(axis=1) for k, x in forecasts.items()}, 13)
    assert found.pairs["ratio_high"][0] < 1 and found.pairs["p"][0] < 0.05


def test_the_published_nord_pool_forecasts(real_data):
    table = pd.read_csv(real_data / "forecasts/nord_pool.csv")
    losses = table[["LEAR Ensemble", "DNN Ensemble"]].sub(table["Real price"], axis=0).abs()
    gap = (losses["LEAR Ensemble"] - losses["DNN Ensemble"]).to_numpy()
    pair = tg.rank(losses, horizon=24).pairs.iloc[0]
    assert (round(pair["difference"], 5), round(pair["p"], 3)) == (0.07078, 0.242)
    # The published test takes days as independent, and so finds a clear winner.
    days = gap.reshape(-1, 24).mean(1)
    assert stats.norm.sf(days.mean() / stats.sem(days, ddof=0)) == pytest.approx(0.0030057257)
