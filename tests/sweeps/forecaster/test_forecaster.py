"""Forecasts past the end, against closed forms and the trial's own test forecasts."""

import dataclasses
import functools
import json
import shutil
from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.cli._main import main
from tempgen_jax.models import rebuilt
from tempgen_jax.sweeps._design.identity import describe

pytestmark = pytest.mark.filterwarnings("ignore:The model:tempgen_jax.TempgenWarning")

FIXTURES = Path(__file__).parents[2] / "fixtures"
LEADS = tg.Training(horizon=range(1, 4))
NOISE = np.random.default_rng(0).normal(size=(600, 3))
VALUES = 100 + NOISE[:, :2].cumsum(axis=0) + 5 * np.sin(np.arange(600) * np.pi / 3)[:, None]
HOURS = pd.date_range("2024-01-01", periods=600, freq="h")


def walk(**settings):
    return tg.Series(VALUES, ("=a", "b"), times=HOURS, **settings)


def rows(series, start, stop):
    return tg.Series(series.values[start:stop], series.names, times=series.times[start:stop])


@functools.cache
def swept(*steps, **settings):
    return tg.sweep(walk(preprocess=steps, **settings), tg.Ridge(4, bias=True), LEADS, seeds=1)


def shops(ids="abc", start=0, stop=200):
    sizes = {"a": 1, "b": 50, "c": 1000, "d": 7}
    cycle = 3 * np.sin(np.arange(200) * np.pi / 3)
    parts = [
        pd.DataFrame({"shop": x, "time": HOURS[:200], "y": sizes[x] * (9 + cycle + 0.1 * noise)})
        for x, noise in zip(ids, NOISE[:200].T, strict=False)
    ]
    return pd.concat(part[start:stop] for part in parts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "settings"),
    [
        ((), {}),
        (("seasonal:6", "fill:2", "difference", "difference:2"), {}),
        (("difference:2", "seasonal:6"), {"stride": 2, "target": "b"}),
    ],
)
def test_a_later_stretch_gets_the_forecasts_that_the_test_period_had(steps, settings, tmp_path):
    results, stride = swept(*steps, **settings), settings.get("stride", 1)
    tested = results.forecasts(0, last=1)
    end = HOURS.get_loc(tested["origin"][0]) + 1
    saved = tg.load_forecaster(results.forecaster(0).save(tmp_path))
    for forecaster in (saved, tg.load(results._store.folder).forecaster(0)):
        made = forecaster.predict(rows(walk(), end - 29, end))  # at another phase
        np.testing.assert_allclose(made["forecast"], tested["forecast"], rtol=1e-6)
        assert made["channel"].tolist() == tested["channel"].tolist()
        assert (
            made["time"]
            == tested["origin"] + tested["lead"] * stride * HOURS.freq.nanos * pd.Timedelta(1)
        ).all()
    truth = pd.DataFrame(VALUES, HOURS, ["=a", "b"]).stack()
    assert (
        tested["actual"].tolist() == truth[zip(made["time"], made["channel"], strict=True)].tolist()
    )


@pytest.mark.slow
def test_after_resampling_the_leads_are_steps_of_the_new_rate():
    series = walk(rate=1, preprocess=["resample:0.5", "difference"])
    made = tg.sweep(series, tg.Naive(), LEADS, seeds=1).forecaster(0).predict(series)
    last = dataclasses.replace(series, preprocess="resample:0.5").prepared().values[-1]
    np.testing.assert_allclose(made["forecast"], np.tile(last, 3))
    assert made["time"][::2].tolist() == [HOURS[598] + pd.Timedelta(hours=x) for x in (2, 4, 6)]


@pytest.mark.slow
def test_a_trend_and_a_season_are_continued_exactly():
    truth = 3.0 * np.arange(303) + np.tile([5.0, -2, 0], 101) ** 2
    series = tg.Series(truth[:300] + 1e-6 * NOISE[:300, 0], preprocess=["difference", "seasonal:3"])
    forecaster = tg.sweep(series, tg.Ridge(1), LEADS, seeds=1).forecaster(0)
    made = forecaster.predict(truth[:300] + 1e-6 * NOISE[:300, 0])
    np.testing.assert_allclose(made["forecast"], truth[300:], atol=1e-4)
    assert made["time"].tolist() == [300, 301, 302]
    with pytest.raises(tg.DataError, match="nothing says where"):
        forecaster.predict(truth[1:])


@pytest.mark.slow
def test_baselines_and_rankings_are_about_levels(tmp_path):
    series, models = walk(preprocess="difference"), {"last": tg.Naive(), "cycle": tg.Naive(6)}
    training = dataclasses.replace(LEADS, context=6)
    over = {"model": models | {"ridge": tg.Ridge(4, bias=True)}}
    swept = tg.sweep(series, tg.Naive(), training, over, 1, store=tmp_path, metrics="mae")
    parts, results = tg.split(series), tg.load(tmp_path)
    targets = parts.test_rows[results.losses(0).index][:, None] + [-2, -1, 0]
    changes = (VALUES[targets] - VALUES[targets - 1]) / parts.scale
    np.testing.assert_allclose(results.table["persistence_loss"], 2 * (changes**2).mean(), 1e-5)
    first = results.table.iloc[0]
    assert first["test_loss"] == pytest.approx(first["persistence_loss"])
    assert first["test_mae"] == pytest.approx(np.abs(changes).mean(), 1e-5)
    ranking = results.rank().table.set_index("model")["loss"]
    for at, earlier in enumerate([targets[:, :1] - 1, targets - 6]):
        errors = VALUES[targets] - VALUES[earlier]
        expected = ((errors / parts.scale) ** 2).sum(axis=2).mean(axis=1)
        np.testing.assert_allclose(results.losses(at), expected, 1e-5)
        np.testing.assert_allclose(swept.losses(at, scaled=False), 2 * (errors**2).mean((1, 2)))
        assert ranking[[*models][at]] == pytest.approx(expected.mean(), 1e-5)
    frame = swept.forecasts(2)
    errors = (frame["forecast"] - frame["actual"]).to_numpy().reshape(-1, 3, 2) / parts.scale
    assert ranking["ridge"] == pytest.approx(2 * (errors**2).mean(), 1e-5)


@pytest.mark.slow
def test_a_change_without_those_before_it_is_not_passed_off_as_a_value():
    results = tg.sweep(walk(preprocess="difference"), tg.Naive(), tg.Training(horizon=3), seeds=1)
    for ask in (results.forecasts, results.forecaster, tg.load(results._store.folder).forecaster):
        with pytest.raises(tg.SettingsError, match=r"horizon=range\(1, 4\)"):
            ask(0)
    with pytest.warns(tg.TempgenWarning, match="about changes"):
        results.losses(0)


@pytest.mark.slow
def test_some_forecasts_are_those_rows_of_all():
    whole = swept().forecasts(0)
    origins = whole["origin"].unique()[[-5, -3, -1]]
    some = whole[whole["origin"].isin(origins) & (whole["channel"] == "b")].reset_index(drop=True)
    pd.testing.assert_frame_equal(swept().forecasts(0, last=5, every=2, channels="b"), some)
    with pytest.raises(tg.SettingsError, match="channel"):
        swept().forecasts(0, channels="c")


@pytest.mark.slow
def test_a_refit_is_least_squares_on_all_rows_and_keeps_the_trials_bands():
    results, scaled = swept(), (VALUES - VALUES.mean(axis=0)) / VALUES.std(axis=0)
    windows = np.lib.stride_tricks.sliding_window_view(scaled, 4, axis=0).reshape(-1, 8)
    windows = np.c_[windows, np.ones(len(windows))]
    ahead = np.hstack([scaled[3 + lead : 597 + lead] for lead in (1, 2, 3)])
    expected = windows[-1] @ np.linalg.lstsq(windows[:-3], ahead)[0]
    expected = expected.reshape(3, 2) * VALUES.std(axis=0) + VALUES.mean(axis=0)
    made = results.forecaster(0, refit=True, coverage=0.5).predict(walk())
    np.testing.assert_allclose(made["forecast"], expected.ravel(), atol=5e-3)
    tested = results.forecasts(0)
    errors = (tested["actual"] - tested["forecast"]).to_numpy().reshape(-1, 6)
    quartiles = np.quantile(errors, [0.25, 0.75], axis=0, method="weibull")
    widths = made[["low", "high"]].sub(made["forecast"], axis=0).to_numpy().T
    np.testing.assert_allclose(widths, quartiles, atol=1e-4)


@pytest.mark.slow
def test_a_refit_takes_the_steps_of_the_kept_weights():
    model, training = tg.Linear(2, weight_init="identity"), tg.Training(steps=40, optimizer="sgd")
    series = tg.Series(np.tile([1.0, -1.0], 200))
    results = tg.sweep(series, model, training, seeds=1)
    # Every run has one gradient, so the weights tell the number of steps.
    steps = results.table["kept_step"][0]
    kernel = results.forecaster(0, refit=True).params["params"]["readout"]["kernel"]
    np.testing.assert_allclose(np.abs(kernel), (1 - (1 - 4e-3) ** steps) / 2, rtol=1e-3)


@pytest.mark.slow
def test_each_record_of_a_panel_keeps_its_scale_and_a_new_one_gets_its_own():
    series = tg.read(shops(), id="shop", preprocess="seasonal:6", scaling="naive:6")
    results = tg.sweep(series, tg.Ridge(4), LEADS, seeds=1)
    forecaster = dataclasses.replace(results.forecaster(0), read={"id": "shop"})
    tested = results.forecasts(0, last=1, ids=["c", "a"]).set_index("id")["forecast"]
    made = forecaster.predict(shops("abc", 151, 197)[::-1]).set_index("id")
    np.testing.assert_allclose(made.loc[["a", "c"], "forecast"], tested, rtol=1e-6)
    widths = (made["high"] - made["low"]).groupby("id").mean()
    assert widths["c"] / widths["a"] == pytest.approx(1000, rel=0.3)
    with pytest.warns(tg.TempgenWarning, match="'d' was not seen"):
        new = forecaster.predict(shops("d", 100, 197))
    assert new["id"].tolist() == ["d"] * 3
    np.testing.assert_allclose(new["forecast"], shops("d")["y"][197:], atol=7 * 0.4)
    with pytest.warns(tg.TempgenWarning, match="No forecast for 'b'"):
        assert set(forecaster.predict(pd.concat([shops("a"), shops("b", 0, 2)]))["id"]) == {"a"}


@pytest.mark.slow
def test_holes_in_the_last_window_are_held_and_said():
    forecaster, holed, filled = swept().forecaster(0), VALUES.copy(), VALUES.copy()
    holed[-2, 0], filled[-2, 0] = np.nan, VALUES[-3, 0]
    with pytest.warns(tg.TempgenWarning, match="holes"):
        pd.testing.assert_frame_equal(forecaster.predict(holed), forecaster.predict(filled))
    with pytest.warns(tg.TempgenWarning, match="no values"):
        made = forecaster.predict(np.r_[VALUES, [[np.nan] * 2]])
    pd.testing.assert_frame_equal(made, forecaster.predict(VALUES))


@pytest.mark.slow
def test_a_users_model_needs_its_code(tmp_path):
    class TCN(nn.Module):  # only its name is ours
        receptive_field: int = 1

        @nn.compact
        def __call__(self, x):
            return nn.Dense(x.shape[1])(x)

    results = tg.sweep(walk(), TCN(), tg.Training(steps=2), seeds=1, store=tmp_path / "store")
    folder = results.forecaster(0).save(tmp_path / "model")
    with pytest.raises(tg.StoreError, match=r"tg\.sweep again"):
        tg.load(tmp_path).forecaster(0)
    with pytest.raises(tg.SettingsError, match="model="):
        tg.load_forecaster(folder)
    with pytest.raises(tg.SettingsError, match="Pass the model"):
        tg.load_forecaster(folder, model=tg.Linear())
    made = tg.load_forecaster(folder, model=TCN()).predict(VALUES[:-1])
    np.testing.assert_allclose(made["forecast"], results.forecasts(0, last=1)["forecast"], 1e-6)


@pytest.mark.slow
def test_labels_come_back_as_their_names():
    frame = pd.DataFrame({"x": NOISE[:, 0], "sign": np.where(NOISE[:, 0] > 0, "up", "down")})
    series = tg.read(frame, target="sign", exclude="sign")
    results = tg.sweep(series, tg.Ridge(1, bias=True), tg.Training(horizon=0), seeds=1)
    made = [results.forecaster(0).predict(tg.Series([x], "x"))["forecast"][0] for x in (2, -2)]
    assert made == ["up", "down"]


@pytest.mark.parametrize(
    "model",
    [
        tg.PerChannel(tg.Hybrid(tg.Ridge(9, 2.0, True, centre=True), tg.MLP(4, bias=False))),
        tg.Hybrid(tg.PerChannel(tg.Naive(3)), tg.PerChannel(tg.Linear(5, weight_init="he"))),
        tg.Windowed(tg.TCN(2, residual=True, dropout=0.1), 8),
    ],
)
def test_a_built_in_model_is_rebuilt_from_its_description(model):
    assert rebuilt(json.loads(json.dumps(describe(model)))) == model


def test_an_older_store_says_how_to_get_a_forecaster():
    with pytest.raises(tg.StoreError, match=r"tg\.sweep again"):
        tg.load(FIXTURES / "store_format_2").forecaster(0)


SAVED = FIXTURES / "forecaster_format_1"


def test_format_1_forecasts_as_it_did(tmp_path, capsys):
    command = ["predict", str(SAVED), "--data", str(FIXTURES / "forecaster_format_1_data.csv")]
    assert main([*command, "--out", str(tmp_path / "out.csv")]) == main(command) == 0
    assert capsys.readouterr().out == (tmp_path / "out.csv").read_text()
    expected = pd.read_csv(FIXTURES / "forecaster_format_1_forecast.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.rename(columns={"y": "z"}), "reads 'y', and the series has 'z'"),
        (lambda x: x[::2], "every 1 hour, and the series has one every 2 hours"),
        (lambda x: x[:5], r"has 5 row\(s\), and the model needs the last 13"),
        (lambda x: x.assign(y=x["y"].where(x.index % 3 == 1)), "over half"),
    ],
)
def test_data_that_does_not_fit_is_refused(change, message):
    with pytest.raises(tg.DataError, match=message):
        tg.load_forecaster(SAVED).predict(change(shops("a")))


@pytest.mark.parametrize("name", ["*.json", "*.npz"])
def test_damage_is_seen(name, tmp_path):
    file = next(shutil.copytree(SAVED, tmp_path / "model").glob(name))
    content = file.read_bytes()
    for damaged in (content[:-9], content.replace(b"8", b"7"), b"[]"):
        file.write_bytes(damaged)
        with pytest.raises(tg.StoreError, match="damaged"):
            tg.load_forecaster(tmp_path)


def test_saving_replaces_only_a_forecaster_and_a_later_format_is_named(tmp_path):
    forecaster = tg.load_forecaster(SAVED)
    (tmp_path / "arrays-mine.npz").write_text("mine")
    forecaster.save(tmp_path)
    dataclasses.replace(forecaster, coverage=None, _bands=None).save(tmp_path)
    assert len([*tmp_path.iterdir()]) == 3 and tg.load_forecaster(tmp_path).coverage is None
    with pytest.raises(tg.StoreError, match="it is a file"):
        forecaster.save(tmp_path / "arrays-mine.npz")
    index = tmp_path / "forecaster.json"
    index.write_text(index.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(tg.StoreError, match="Upgrade"):
        tg.load_forecaster(tmp_path)
