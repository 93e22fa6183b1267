"""A race ends where a full sweep of its finalists does, and chooses as that would."""

import math
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest
from sweep_tools import MODEL, assert_same

import tempgen_jax as tg
from tempgen_jax.sweeps import _sweep
from tempgen_jax.sweeps._engine import lanes
from tempgen_jax.sweeps._tuning import race, space

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")

SERIES = tg.Series(tg.AR1(rho=0.8).sample(jax.random.key(0), 3000))
TRAINING = tg.Training(steps=90, chunk=64, schedule="cosine")
OVER = {"learning_rate": [1e-5, 1e-4, 1e-3, 1e-2, 3e-2, 1e4], "weight_decay": [0.0, 0.01, 0.1, 1.0]}


@pytest.fixture
def steps(monkeypatch):
    """A list that gains the steps of each round."""
    advance, taken = lanes.Lanes._advance, []

    def counting(self, group, count):
        taken.append(int(np.minimum(group.left, count)[group.used].sum()))
        advance(self, group, count)

    monkeypatch.setattr(lanes.Lanes, "_advance", counting)
    return taken


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["grouped", "pooled"])
def test_survivors_go_on_from_their_pause_and_the_dropped_are_no_results(layout, steps, tmp_path):
    tuned = tg.tune(SERIES, MODEL, TRAINING, OVER, 2, store=tmp_path, layout=layout)
    assert tuned.race.groupby("rung").size().tolist() == [24, 6, 2]
    assert sum(steps) <= round(tuned.steps_share * 48 * 90) <= 48 * 90 / 3
    assert len(tg.load(tmp_path).table) == len(tuned.table) == 4 and len(tuned.chosen.table) == 2

    full = tg.sweep(SERIES, MODEL, TRAINING, OVER, 2, layout=layout)
    same = full.table[full.table["trial"].isin(tuned.table["trial"])].astype({"kept_step": int})
    assert_same(tuned.table, same, 1e-4)
    early = full.curves.query("step <= 37").groupby("trial")["validation_loss"].min()
    means = (
        full.table.query("seed == 0")
        .assign(loss=full.table["trial"].map(early))
        .groupby(list(OVER))["loss"]
        .mean()
    )
    first = tuned.race.query("rung == 0 and learning_rate < 1").set_index(list(OVER))
    np.testing.assert_allclose(first["validation_loss"], means[first.index], rtol=1e-4)
    assert tuned.chosen.table["validation_loss"].mean() == pytest.approx(
        tuned.table.groupby(list(OVER))["validation_loss"].mean().min()
    )
    assert len(tuned.chosen.forecaster(0).predict(SERIES)) == 1
    assert tuned.luck.low <= tuned.luck.test_lead <= tuned.luck.high
    assert "of its lead was luck" in " ".join(str(tuned).split()) and tg.plot.race(tuned).lines


@pytest.mark.slow
def test_it_resumes_and_repeats(steps, tmp_path, monkeypatch):
    given = SERIES, MODEL, TRAINING, {"learning_rate": (1e-4, 1e-1)}, 2, 24
    whole, train = tg.tune(*given), race.Race._train
    needed = sum(steps)

    def stopping(self, cells, rung):
        if rung == 2:
            raise KeyboardInterrupt
        train(self, cells, rung)

    steps.clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(race.Race, "_train", stopping)
        tg.tune(*given, store=tmp_path)
    assert tg.load(tmp_path).table.empty
    for _ in range(2):  # the second finds everything done
        again = tg.tune(*given, store=tmp_path)
        assert sum(steps) == needed
        pd.testing.assert_frame_equal(again.race, whole.race)
        assert_same(again.chosen.table, whole.chosen.table)


@pytest.mark.slow
def test_models_get_equal_budgets_and_the_same_targets():
    over = [
        {"model": {"ridge": tg.Ridge(1)}, "lags": (1, 40)},
        {"model": {"TCN": MODEL}, "learning_rate": (1e-4, 1e-1)},
    ]
    tuned = tg.tune(SERIES, None, TRAINING, over, 1, trials=17)
    assert tuned.race.groupby("model")["setting"].nunique().tolist() == [8, 8]
    assert tuned.table["n"].nunique() == 1 and set(
        tuned.best(["lags", "learning_rate"]).table["model"]
    ) == {"ridge", "TCN"}


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "least", "most"), [(0.5, 2, 2), (100, 12, 20)])
def test_a_budget_in_seconds_is_kept(seconds, least, most, monkeypatch):
    """On a clock that each step moves, by 10 s for a whole setting."""
    now, advance = [0.0], lanes.Lanes._advance
    run = _sweep.run

    def ticking(self, group, count):
        now[0] += int(np.minimum(group.left, count)[group.used].sum()) / 9
        advance(self, group, count)

    def timed(*args):
        before = now[0]
        return run(*args) | {"run": now[0] - before}

    monkeypatch.setattr(lanes.Lanes, "_advance", ticking)
    monkeypatch.setattr(_sweep, "run", timed)
    monkeypatch.setattr(race, "now", lambda: now[0])
    tuned = tg.tune(SERIES, MODEL, TRAINING, {"learning_rate": (1e-4, 1e-1)}, 1, seconds=seconds)
    assert least <= tuned.race["setting"].nunique() <= most and len(tuned.table) >= 2
    assert now[0] <= max(seconds, 20.1)


def test_ranges():
    (grids,) = space.spaces({"a": (1e-4, 1.0), "b": (2, 5), "c": (0.0, 0.5), "d": ["x", "y"]})
    points = pd.DataFrame(space.points(grids, 64)).map(lambda axis: axis[0])
    assert space.size(grids) == math.inf and space.points(grids, 9) == space.points(grids, 64)[:9]
    assert points["b"].value_counts().to_dict() == dict.fromkeys([2, 3, 4, 5], 16)
    assert abs((points["a"] < 0.01).sum() - 32) <= 1 and abs((points["c"] < 0.25).sum() - 32) <= 1
    (grids,) = space.spaces({"a": [1, 2, 3], "b": range(7)})
    assert len({str(point) for point in space.points(grids, 100)}) == space.size(grids) == 21


@pytest.mark.parametrize(
    ("over", "options", "words"),
    [
        ({"seed": [1, 2]}, {}, "no axis"),
        ({"depth": (3, 1)}, {}, "low, high"),
        ({"horizon": [1, 2]}, {}, "cannot be compared"),
        ({"depth": [1, 2]}, {"trials": 2}, "Raise trials to 3"),
        ({"depth": [1, 2]}, {"seconds": 0}, "seconds"),
        ({"validation_size": [None]}, {}, "no validation set"),
    ],
)
def test_refusals(over, options, words):
    with pytest.raises(tg.SettingsError, match=words):
        tg.tune(SERIES, MODEL, TRAINING, over, **options)


@pytest.mark.slow
def test_settings_that_tie_at_their_start_are_told_apart_and_a_full_store_adds_no_finalist(
    tmp_path,
):
    model = tg.Hybrid(tg.Ridge(1, penalty=1e3), tg.Linear(1))
    given = SERIES, model, tg.Training(steps=27), {"learning_rate": [1e3, 1.0, 3e3, 2e3, 1.5]}, 1
    assert len(tg.sweep(*given, store=tmp_path).table) == 5
    tuned = tg.tune(*given, store=tmp_path)
    assert tuned.race.query("rung == 0")["validation_loss"].duplicated().any()
    assert sorted(tuned.table["learning_rate"]) == [1.0, 1.5]


def test_if_the_finalists_diverge_a_dropped_setting_goes_on(monkeypatch):
    def train(self, cells, rung):
        for cell in cells:
            score = race._Score(cell.rank, 0) if rung < 2 or cell.rank > 2 else race._DIVERGED
            self._scores.setdefault(cell, {})[rung] = score

    monkeypatch.setattr(race.Race, "_train", train)
    cells = [mock.Mock(rank=rank) for rank in (4, 0, 3, 1, 2)]
    races = race.Race(mock.Mock(timings={"run": 0}, experiment=mock.Mock(seeds=[0])), False)
    races.run(cells, None)
    assert [cell.rank for cell in cells if 2 in races._scores[cell]] == [0, 3, 1, 2]
