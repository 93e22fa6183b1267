"""A report, a plot, `summary` and `rank` say the same of a recording."""

import json

import numpy as np
import pandas as pd
import pytest
from trial_tools import close_pair, noise, recorded

import tempgen_jax as tg
from tempgen_jax.reporting import details_of, overview

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")


def reported(results, folder):
    tg.report(results, folder)
    return json.loads((folder / "findings.json").read_text())


def test_a_lead_that_only_seeds_show_is_no_verdict():
    losses = dict(zip("ab", close_pair(), strict=True))
    table, details = recorded(losses)
    assert "is clearly better" in overview(table.drop(columns="train_start"))["summary"]
    assert "with no interval over time there is no verdict" in overview(table)["summary"]
    found = overview(table, details=details)
    assert "Over seeds and time, 0 of 1 comparable cell is ruled out" in found["notes"][1]
    needed = float(f"{tg.stats.rank_trials(losses).steps_needed:.2g}")
    assert found["summary"].startswith(
        '"a" is the best on test, but is not clearly better than "b": it has 0.980 times the loss, '
        f"and about {needed:,.0f} test steps (now 2,000) would decide it."
    )
    ax, _ = found["figures"]["test_loss"]
    (low, _), (high, _) = ax.collections[0].get_segments()[0]
    assert high / low > 1.1 and "seeds and time" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("axis", "skipped", "apart"), [("horizon", 0, "horizon"), ("depth", 9, "their test")]
)
def test_cells_with_other_tasks_or_targets_are_not_compared(axis, skipped, apart):
    a, b = close_pair()
    table, details = recorded({1: a, 2: b[:, skipped:]}, axis)
    summary = overview(table, details=details)["summary"]
    assert f"differ in {apart}" in summary and "best" not in summary


def recording(kind, folder):
    rng = np.random.default_rng(5)
    if kind == "step":
        return tg.Series(noise(rng, 4000))
    if kind == "record":
        return tg.Series.join([tg.Series(noise(rng, 100 + at)) for at in range(150)])
    shared, dates = noise(rng, 900), pd.date_range("2020-01-01", periods=900)
    frames = (
        pd.DataFrame({"store": f"s{at}", "date": dates, "y": shared + noise(rng, 900)})[20 * at :]
        for at in range(6)
    )
    pd.concat(frames).to_csv(folder / "panel.csv", index=False)
    return tg.read(folder / "panel.csv", id="store")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "covers", "words"),
    [
        ("step", "seeds and time", "is each test target, and they are about the mean loss under"),
        ("time", "seeds and time", "is the mean at each time, and they are about these series"),
        ("record", "seeds and records", "is each record, and they are about other records"),
    ],
)
def test_all_give_one_verdict(unit, covers, words, tmp_path):
    over = {"penalty": [0.0, 3.0, 1e3, 1e6], "n": 500}
    training = tg.Training(validation_size=None)
    results = tg.sweep(recording(unit, tmp_path), tg.Ridge(2), training, over, seeds=3)
    ranking, summary = results.rank("penalty"), results.summary("test_loss", "penalty")
    assert ranking.unit == unit and set(summary["covers"]) == {covers}
    assert words in summary.attrs["about"]
    assert summary.attrs["about"] in reported(results, tmp_path)["notes"]

    table = ranking.table.set_index(ranking.table["model"].str.removeprefix("penalty=").map(float))
    numbers = summary.set_index("penalty")[["mean", "low", "high"]]
    if unit != "record":  # the table weighs records by their lengths
        np.testing.assert_allclose(numbers.loc[table.index], table[["loss", "low", "high"]], 3e-3)
    found = overview(results.table, details=details_of(results))
    cells = found["tables"]["Each cell"]["test_loss"]
    np.testing.assert_allclose([(one.value, one.low, one.high) for one in cells], numbers)
    ax = tg.plot.compare(results, "penalty", "test_loss")
    np.testing.assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], numbers[["low", "high"]]
    )
    assert f"over {covers}" in ax.get_xlabel()

    rivals = found["tables"]["Test loss against that of the best comparable cell"]
    penalties = rivals["cell"].str.removeprefix("penalty ").str.replace(",", "").map(float)
    assert 0 < rivals["ruled out"].sum() < 3
    assert list(rivals["ruled out"]) == list(~table.loc[penalties, "may_be_best"])
    pairs = tg.stats.over_time.against(ranking.pairs, table["model"].iloc[0])
    expected = pairs.loc[table.loc[penalties, "model"], ["ratio", "ratio_low", "ratio_high"]]
    np.testing.assert_allclose([(x.value, x.low, x.high) for x in rivals["ratio"]], expected, 1e-4)


@pytest.mark.slow
def test_without_each_targets_loss_all_say_so(tmp_path):
    series = tg.Series(noise(np.random.default_rng(5), 2000))
    results = tg.sweep(series, tg.Naive(), seeds=2)
    oracle = tg.stats.mean_over_time(np.diff(tg.split(series).test[:, 0]) ** 2)
    found = results.summary("test_loss").iloc[0]
    assert (found["low"], found["high"]) == pytest.approx((oracle.low, oracle.high), rel=1e-4)
    assert results.summary("train_loss")["covers"].item() == "seeds"
    assert "A table alone" in reported(results.table, tmp_path)["warnings"][-1]["message"]

    tg.sweep(series, tg.Naive(), seeds=2, store=tmp_path / "old", keep_losses=False)
    old = tg.load(tmp_path / "old")
    assert "cover seeds only" in " ".join(reported(old, tmp_path)["notes"])
    with pytest.warns(tg.TempgenWarning, match="keep_losses=True"):
        assert old.summary("gap")["covers"].item() == "seeds"

    far = tg.sweep(series, tg.Naive(), tg.Training(horizon=150), seeds=2)
    with pytest.warns(tg.TempgenWarning, match="needs at least 450"):
        assert far.summary("gap")["covers"].item() == "seeds"
