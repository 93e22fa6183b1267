"""`tg.diagnose`, against fits that NumPy makes."""

import dataclasses
import itertools
import warnings

import flax.linen as nn
import numpy as np
import optax
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import Trial, resolve
from tempgen_jax.sweeps._diagnosis.diagnose import diagnosis_sweep

LAGS, PENALTY = 6, 2.0
RIDGE, ALL_ROWS = tg.Ridge(LAGS, PENALTY), tg.Training(validation_size=None)
SMALL = tg.TCN(depth=1, width=8, kernel_size=3)
BRIEF = tg.Training(steps=100, chunk=128, learning_rate=0.01)


def ar(rows, rho=0.6, seed=0, sd=1.0):
    return lfilter([sd], [1, -np.asarray(rho)], np.random.default_rng(seed).normal(size=rows))


def changed(first=0.6, later=-0.3, sd=1.0):
    return tg.Series(np.append(ar(2400, first), ar(600, later, 1, sd)))


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=tg.TempgenWarning):
        return tg.diagnose(*arguments, **options)


@pytest.fixture(scope="module")
def stale():
    return quietly(changed(), RIDGE, ALL_ROWS, ask=["parts", "more_data"])


def ridge_losses(train, test):
    x, y = train[:, :-1], train[:, -1]
    weights = np.linalg.solve(x.T @ x + PENALTY * np.eye(LAGS), x.T @ y)
    return (test[:, :-1] @ weights - test[:, -1]) ** 2


def periods(series):
    parts = tg.split(series)
    return [sliding_window_view(x[:, 0].astype(float), LAGS + 1) for x in (parts.train, parts.test)]


def folds(count):
    at, ends = np.arange(count), np.rint(np.arange(6) * count / 5).astype(int)
    for first, stop in itertools.pairwise(ends):
        yield at[first:stop], at[(at < first - LAGS) | (at >= stop + LAGS)]


@pytest.mark.slow
def test_each_part_is_what_numpy_gets(stale):
    a, b = periods(changed())
    unseen = np.concatenate([ridge_losses(a[rest], a[block]) for block, rest in folds(len(a))])
    by_folds = np.mean([ridge_losses(a[rest], b) for _, rest in folds(len(a))])
    old_less_fresh = []
    for k, (block, rest) in enumerate(folds(len(b))):
        pattern = rest - rest[0]
        old = a[pattern + k * (len(a) - 1 - pattern[-1]) // 4]
        old_less_fresh += [*(ridge_losses(old, b[block]) - ridge_losses(b[rest], b[block]))]
    trained, tested = ridge_losses(a, a).mean(), ridge_losses(a, b).mean()
    staleness = np.mean(old_less_fresh)
    overfitting = unseen.mean() - trained + tested - by_folds
    expected = [overfitting, by_folds - staleness - unseen.mean(), staleness]
    np.testing.assert_allclose(stale.parts["value"], expected, atol=2e-5)
    assert stale.parts["value"].sum() == pytest.approx(stale.gap.value, abs=1e-12)
    assert stale.naive == pytest.approx([np.mean((x[:, -1] - x[:, -2]) ** 2) for x in (a, b)], 1e-5)
    assert stale.causes == ["staleness"]
    assert "because of a relation that has changed" in stale.summary


@pytest.mark.slow
def test_the_history_is_the_latest_targets(stale):
    a, b = periods(changed())
    measured = stale.more_data[stale.more_data["measured"]]
    expected = [ridge_losses(a[-n:], b).mean() for n in measured["n"]]
    np.testing.assert_allclose(measured["loss"], expected, rtol=2e-5)
    assert measured["n"].max() == len(a) and len(measured) == 7
    tau = tg.dependence(tg.split(changed()).train).tau
    np.testing.assert_allclose(measured["n_eff"], measured["n"] / tau)


@pytest.mark.slow
def test_the_model_is_that_of_a_plain_sweep(stale):
    with warnings.catch_warnings(action="ignore", category=tg.TempgenWarning):
        (plain,) = tg.sweep(changed(), RIDGE, ALL_ROWS, seeds=1).table.itertuples()
    assert stale.results.table.query("arm == 'own'")["trial"].tolist() == [plain.trial]
    assert stale.gap.value == pytest.approx(plain.gap, abs=1e-5)


@pytest.mark.slow
def test_only_the_models_own_faults_are_warned_of():
    with pytest.warns(tg.TempgenWarning) as caught:
        found = tg.diagnose(changed(), RIDGE, ALL_ROWS, ask="parts")
    assert [one.message.caveat.code for one in caught] == [tg.Cause.NO_SKILL]
    assert [one.code for one in found.warnings] == [tg.Cause.NO_SKILL]
    assert found.more_data.empty and found.windows.empty


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sd", "words"), [(2, "because of a harder"), (0.5, "because of an easier")]
)
def test_a_period_is_harder_or_easier(sd, words):
    found = quietly(changed(0.6, 0.6, sd), RIDGE, ALL_ROWS, ask="parts")
    assert found.causes == ["difficulty"] and words in found.summary


@pytest.mark.slow
def test_older_rows_do_harm_after_a_break():
    series = tg.Series(np.append(ar(1700, -0.6), ar(1300, 0.6, 1)))
    found = quietly(series, RIDGE, ALL_ROWS, ask="more_data")
    assert found.outlook == "harm" and found.more_data["measured"].all()
    assert "older rows do harm" in found.summary
    assert any(f"the last {n} targets" in found.answers[-1] for n in (292, 584))


@pytest.mark.slow
def test_a_window_pays_as_far_as_the_process_reads():
    x = lfilter([1], [1, *[0] * 10, -0.8], np.random.default_rng(0).normal(size=3000))
    found = quietly(x, tg.Ridge(LAGS, PENALTY), ALL_ROWS, ask="windows")
    assert found.windows["window"].tolist() == [1, 2, 3, 6, 12, 24]
    (chosen,) = found.windows[found.windows["chosen"]].itertuples()
    assert chosen.window == 12 and chosen.ratio_low < 1 - 0.8**2 < chosen.ratio_high
    assert "up to about 12 steps" in found.summary


class Own(nn.Module):
    receptive_field: int = 1

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(x)


@pytest.mark.slow
@pytest.mark.parametrize("model", [SMALL, Own()], ids=["TCN", "own"])
def test_early_stopping_hides_no_change_and_a_store_resumes(model, tmp_path):
    # Old validation rows would keep a fresh fit at its start, which predicts zero.
    series, training = changed(0.0, 0.8), dataclasses.replace(BRIEF, loss=optax.log_cosh)
    found = quietly(series, model, training, ask="parts", store=tmp_path)
    assert found.causes[0] == "staleness" and found.covers == "seeds and time"
    own = found.results.table.query("arm == 'own'")
    assert found.parts["value"].sum() == pytest.approx(own["gap"].mean(), abs=1e-5)
    before = sorted(tmp_path.rglob("*.npz"))
    again = quietly(series, model, training, ask="parts", store=tmp_path)
    assert again.parts.equals(found.parts) and sorted(tmp_path.rglob("*.npz")) == before != []
    assert len(tg.load(tmp_path).table) == 3 * 16


@pytest.mark.slow
def test_the_store_of_another_sweep_is_left_as_it_is(tmp_path):
    series = changed(0.6, 0.6)
    before = tg.sweep(series, RIDGE, ALL_ROWS, seeds=1, store=tmp_path).table
    for _ in range(2):
        quietly(series, RIDGE, ALL_ROWS, ask="parts", store=tmp_path)
    assert tg.load(tmp_path).table.equals(before)
    assert len(tg.load(tmp_path / "diagnosis").table) == 16


@pytest.mark.slow
@pytest.mark.parametrize("case", ["season", "short records"])
def test_preprocessing_that_overfits_makes_no_period_harder(case):
    for seed in range(4):
        x = ar(15_000, seed=seed)
        if case == "season":
            series = tg.Series(x[:3000], preprocess=tg.Seasonal(365))
        else:
            times, starts = np.tile(np.arange(50), 300), tuple(range(0, 15_000, 50))
            series = tg.Series(x, starts=starts, times=times, split_by="time")
        found = quietly(series, tg.Ridge(2), ask="parts")
        assert found.gap.value > 0.05 * found.train_loss and "difficulty" not in found.causes
        assert tg.Cause.PREPROCESSED in [one.code for one in found.warnings]


def test_a_hybrid_has_one_fit_for_each_window_and_its_own_among_them():
    model = tg.Hybrid(tg.Ridge(2), tg.TCN(depth=1))
    cells = resolve(*diagnosis_sweep(changed(), model, None, 1, "windows").values()).cells[1:]
    assert [(x.model.receptive_field, x.model.linear.lags) for x in cells] == [(5, 2), (8, 8)]


@pytest.mark.slow
def test_rounding_is_not_explained():
    series = tg.Series(np.sin(np.arange(3000.0)), scaling="none")
    found = quietly(series, tg.Ridge(2, 0), ask=["parts", "more_data"])
    assert found.parts.empty and found.outlook == "unknown" and "exact" in found.warnings[0]


def holed():
    x = ar(3000)
    x[np.random.default_rng(1).choice(3000, 30)] = np.nan
    return tg.Series(x)


def records(count, split_by):
    lengths = 400 + 20 * np.arange(count)
    times = np.concatenate([np.arange(2000 - n, 2000) for n in lengths]).astype("M8[D]")
    starts = tuple((lengths.cumsum() - lengths).tolist())
    return tg.Series(ar(lengths.sum()), starts=starts, times=times, split_by=split_by)


SOURCES = {
    "holes": holed,
    "panel": lambda: records(6, "time"),
    "many records": lambda: records(30, "record"),
    "few records": lambda: records(4, "record"),
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("validation", ["auto", 100])
def test_no_fit_sees_a_row_of_what_it_is_scored_on(name, validation):
    series, reach = SOURCES[name](), SMALL.receptive_field + 2
    training = dataclasses.replace(BRIEF, horizon=range(1, 4), validation_size=validation)
    arguments = diagnosis_sweep(series, SMALL, training, 1, ["parts", "more_data"])
    arms = {}
    for cell in resolve(*arguments.values()).cells:
        stretches = Trial(cell, 0).stretches
        rows = [x.part.rows[cell.source.targets(x, cell.training)] for x in stretches]
        assert list(map(len, rows)) == [x.targets for x in stretches]
        arms.setdefault(cell.point.labels["arm"], []).append(rows)

    def read(targets, back):
        return {row - step for row in targets for step in range(back + 1)}

    ((train, test, _),) = arms["own"]
    for trained, tested, validated in (rows for each in arms.values() for rows in each):
        assert not read([*trained, *validated], reach) & read(tested, reach)
        assert not read(trained, 2) & read(validated, 2)
    assert sorted(row for _, block, _ in arms["fresh"] for row in block) == sorted(test)
    for old, fresh in zip(arms["old"], arms["fresh"], strict=True):
        assert {*old[0], *old[2]} <= {*train} and {*fresh[0], *fresh[2]} <= {*test}
        assert len(old[0]) == pytest.approx(len(fresh[0]), rel=0.02)
    for trained, *_ in arms["without"]:
        assert 0.7 < len(trained) / len(train) < 0.85
    if name == "panel":  # blocks and histories are periods of time, across all series
        for trained, block, _ in arms["fresh"]:
            assert not {*series.times[trained]} & {*series.times[block]}
        for trained, *_ in arms["latest"]:
            assert series.times[np.setdiff1d(train, trained)].max() <= series.times[trained].min()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "covers"), [("panel", "time"), ("many records", "records")])
def test_the_parts_of_a_panel_sum_to_its_gap(name, covers):
    found = quietly(SOURCES[name](), RIDGE, ask="parts")
    assert found.parts["value"].sum() == pytest.approx(found.results.table["gap"][0], abs=1e-5)
    assert found.covers == covers and found.causes == [] and "may be luck" in found.summary


@pytest.mark.slow
def test_a_test_period_too_short_to_train_on_leaves_staleness_unmeasured():
    found = quietly(tg.Series(ar(500, 0.9)), tg.Ridge(30), ask="parts")
    assert found.parts["value"].sum() == pytest.approx(found.results.table["gap"][0], abs=1e-5)
    assert found.parts["low"].isna().tolist() == [False, False, True]
    assert any("too short to train on" in text for text in found.warnings)


@pytest.mark.slow
def test_a_model_that_always_diverges_is_refused():
    training = dataclasses.replace(BRIEF, optimizer="sgd", learning_rate=1e6)
    with pytest.raises(tg.SettingsError, match="diverged under every seed"):
        quietly(changed(), dataclasses.replace(SMALL, weight_init="he"), training, 1, ask=[])


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((tg.AR1(),), {}, "process.sample"),
        ((tg.Series(ar(300), test_fraction=0.45), tg.Ridge(50)), {}, "too short to diagnose"),
        ((ar(3000),), {"ask": "part"}, "parts"),
        ((ar(3000),), {"confidence": 95}, "confidence"),
    ],
)
def test_bad_input_is_refused_before_any_training(arguments, options, words):
    with pytest.raises(tg.TempgenError, match=words):
        tg.diagnose(*arguments, **options)
