"""A sweep's ranking, against losses worked out from the data."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import tempgen_jax as tg

VALUES = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=3000))
VALUES[2500] = np.nan
SERIES = tg.Series(VALUES, scaling="none", test_fraction=0.4, folds=2)
MODELS = {"last": tg.Naive(), "stale": tg.Naive(season=3), "ridge": tg.Ridge(1)}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    store, over = tmp_path_factory.mktemp("rank"), {"model": MODELS, "fold": [0, 1]}
    with pytest.warns(tg.TempgenWarning, match="different targets"):
        return tg.sweep(SERIES, None, tg.Training(horizon=2), over, 2, store=store), store


def test_folds_are_successive_and_train_on_all_that_came_before():
    series = tg.Series(np.arange(1000.0), scaling="none", test_fraction=0.3, folds=3)
    for fold, start in enumerate((700, 800, 900)):
        parts = tg.split(dataclasses.replace(series, fold=fold))
        assert parts.test.ravel().tolist() == list(range(start, start + 100))
        assert parts.train.ravel().tolist() == list(range(start - 20))
    records = dataclasses.replace(series, starts=range(0, 1000, 100), fold=1)
    assert tg.split(records).test.ravel().tolist() == list(range(800, 900))
    with pytest.raises(tg.DataError, match="3 records, too few for 4 folds"):
        tg.split(dataclasses.replace(records, folds=4))
    with pytest.raises(tg.SettingsError, match="With folds=3, fold must"):
        dataclasses.replace(series, fold=3)


@pytest.mark.slow
def test_it_is_the_ranking_of_the_losses_on_shared_targets(swept):
    rows = np.r_[1804:2400, 2404:2500, 2505:3000]
    slopes = [swept[0].weights(row)["params"]["readout"]["kernel"].item() for row in (8, 10)]
    forecasts = {"last": VALUES[rows - 2], "stale": VALUES[rows - 3]}
    forecasts["ridge"] = np.where(rows < 2400, *slopes) * VALUES[rows - 2]
    expected = tg.rank(pd.DataFrame(forecasts).sub(VALUES[rows], axis=0) ** 2, horizon=2)
    with pytest.warns(tg.TempgenWarning, match=f"on the {len(rows):,} test targets that all"):
        found = tg.load(swept[1]).rank()
    pd.testing.assert_frame_equal(found.table, expected.table, rtol=1e-4)
    pd.testing.assert_frame_equal(found.pairs, expected.pairs, rtol=1e-3)
    assert found.table.query("may_be_best")["model"].tolist() == ["ridge"]


@pytest.mark.slow
def test_losses_that_were_not_kept_are_made_again_or_said_to_be_missing(swept, tmp_path):
    over, training = {"model": MODELS}, tg.Training(horizon=2)
    bare = tg.sweep(SERIES, None, training, over, 2, store=tmp_path, keep_losses=False)
    pd.testing.assert_series_equal(bare.losses(4), swept[0].losses(8), atol=1e-5)
    assert bare.losses(4).mean() == pytest.approx(bare.table["test_loss"][4], rel=1e-5)
    with pytest.warns(tg.TempgenWarning, match="No winner is named"):
        found = tg.load(tmp_path).rank()
    assert found.table["may_be_best"].all() and found.pairs["p"].isna().all()


@pytest.mark.slow
def test_on_a_process_seeds_are_paired_and_horizons_are_never_mixed():
    over = {"model": {k: MODELS[k] for k in ("last", "ridge")}, "horizon": [1, 2], "n": 500}
    over["clip_norm"] = [None]
    results = tg.sweep(tg.AR1(), None, tg.Training(test_size=500), over, 5)
    losses = results.table.query("horizon == 2").pivot(index="seed", columns="model")["test_loss"]
    pair = results.rank(where={"horizon": 2}).pairs.iloc[0]
    assert pair.p == pytest.approx(stats.ttest_rel(losses["last"], losses["ridge"]).pvalue)
    with pytest.raises(tg.SettingsError, match="No cell has clip_norm = 7"):
        results.rank(where={"horizon": 2, "clip_norm": 7})
    with pytest.raises(tg.SettingsError, match="differ in horizon"):
        results.rank()
    with pytest.raises(tg.SettingsError, match="The horizon changes among the models"):
        results.rank(["model", "horizon"])


@pytest.mark.slow
def test_losses_in_different_units_are_not_ranked():
    over = {"season": [1, 50]}
    holed = tg.Series(np.where(np.arange(3000) == 2300, np.nan, VALUES))
    results = tg.sweep(holed, tg.Naive(), tg.Training(validation_size=99), over, 1)
    with pytest.raises(tg.SettingsError, match="different units"):
        results.rank("season")
    with pytest.raises(tg.SettingsError, match="The scaling changes along season"):
        results.best("season")
