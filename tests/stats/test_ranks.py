import numpy as np
import pandas as pd
import pytest
import scipy.stats

import tempgen_jax as tg
from tempgen_jax.reporting import overview


def made_up(seeds=5, sizes=12):
    """Depth drives both columns. Within a depth the norm runs against the gap."""
    grid = [[2, 4, 8], range(1, sizes + 1), range(seeds)]
    table = pd.MultiIndex.from_product(grid, names=["depth", "n", "seed"]).to_frame(index=False)
    shared, own = np.random.default_rng(0).normal(size=(2, len(table)))
    level = 5 * table["depth"]
    return table.assign(gap=level + shared, l21_sum=(level - shared + own).round(), status="ok")


@pytest.mark.parametrize(("by", "sign"), [([], 1), (["depth"], -1)])
def test_it_matches_scipy_with_ties_missing_values_and_diverged_trials(by, sign):
    table = made_up()
    table.loc[[3, 50], "l21_sum"] = np.nan
    table.loc[7, ["status", "gap"]] = "diverged", 1e9
    kept = table.drop([3, 7, 50])
    z = [
        np.arctanh(
            np.mean(
                [
                    scipy.stats.spearmanr(part["l21_sum"], part["gap"]).statistic
                    for _, part in trials.groupby(["seed", *by])
                ]
            )
        )
        for _, trials in kept.groupby("seed")
    ]
    wanted = np.tanh([np.mean(z), *scipy.stats.ttest_1samp(z, 0).confidence_interval(0.9)])
    (row,) = tg.stats.rank_measures(table, by=by, confidence=0.9).itertuples()
    assert [row.correlation, row.low, row.high] == pytest.approx(wanted)
    assert (row.measure, row.seeds, row.trials) == ("l21_sum", 5, len(kept))
    assert min(sign * row.low, sign * row.high) > 0


def test_a_perfect_seed_does_not_decide_the_mean():
    table = pd.DataFrame({"seed": np.repeat([0, 1], 4), "gap": [1, 2, 3, 4] * 2})
    table = table.assign(rademacher=[1, 2, 3, 4, 4, 3, 1, 2], gap_bound=table["gap"], l21_sum=1.0)
    found = tg.stats.rank_measures(table).set_index("measure")
    halfway = np.tanh(np.arctanh([0.9, -0.8]).mean())  # four ranks give 1 or at most 0.8
    assert found.loc["rademacher", "correlation"] == pytest.approx(halfway)
    assert found.loc["gap_bound", "correlation"] == 1
    assert np.isnan(found.loc["gap_bound", "low"])
    assert np.isnan(found.loc["l21_sum", "correlation"])
    assert found["seeds"].to_dict() == {"l21_sum": 0, "gap_bound": 2, "rademacher": 2}


def test_a_trial_in_two_arms_counts_once():
    table = made_up().reset_index(names="trial")
    twice = pd.concat([table, table.head(40)])
    pd.testing.assert_frame_equal(tg.stats.rank_measures(twice), tg.stats.rank_measures(table))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "gapp"}, "Did you mean 'gap'"),
        ({"by": "width"}, "width"),
        ({"measures": "status"}, "must be an array of real numbers"),
        ({"confidence": 95}, "confidence"),
        ({"results": [1, 2]}, "not a list"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.stats.rank_measures(**{"results": made_up()} | arguments)


def test_the_overview_of_a_sweep_ranks_along_each_axis_when_it_can():
    found = overview(made_up(sizes=6), ["depth", "n"])
    (row,) = found["tables"]["Rank correlation of each measure with the gap"].to_dict("records")
    assert row["only n varies"].high < 0 < row["all trials"].low
    assert row["only depth varies"].value == pytest.approx(1)
    drawn = [line.get_xdata()[0] for line in found["figures"]["measures"][0].lines[:3]]
    assert drawn == [estimate.value for estimate in list(row.values())[1:]]
    for table in (made_up(sizes=1).query("depth < 8"), made_up(sizes=2).assign(status="diverged")):
        assert list(overview(table, ["depth", "n"])["tables"]) == ["Each cell"]


def test_granulated_kendall_matches_scipy_with_missing_trials():
    table = made_up(sizes=4)
    table["l21_sum"] += np.random.default_rng(1).uniform(size=len(table))  # no ties
    table.loc[[3, 50], "l21_sum"] = np.nan
    taus = {
        setting: table.dropna()
        .groupby(["seed", other])
        .apply(lambda part: scipy.stats.kendalltau(part["l21_sum"], part["gap"]).statistic)
        .groupby("seed")
        .mean()
        for setting, other in [("depth", "n"), ("n", "depth")]
    }
    found = tg.stats.rank_measures(table, varying=["depth", "n"]).set_index("setting")
    taus |= {"mean": (taus["depth"] + taus["n"]) / 2, "worst": taus["n"]}
    for setting in ("n", "mean", "worst"):
        level = 0.975 if setting == "worst" else 0.95
        ends = scipy.stats.ttest_1samp(taus[setting], 0).confidence_interval(level)
        wanted = [taus[setting].mean(), *np.clip(ends, -1, 1), 5, 58]
        assert found.loc[setting].tolist()[1:] == pytest.approx(wanted)
    assert found.at["depth", "correlation"] == pytest.approx(taus["depth"].mean())


def test_granulated_kendall_counts_a_tie_as_zero_and_needs_every_axis():
    table = made_up().assign(l21_sum=1.0, gap_bound=np.nan)
    found = tg.stats.rank_measures(table, by="depth", varying="n").groupby("measure")
    assert (found.get_group("l21_sum")["correlation"] == 0).all()
    assert found.get_group("gap_bound")["correlation"].isna().all()
    with pytest.raises(tg.SettingsError, match="Name every axis"):
        tg.stats.rank_measures(table, varying="n")
