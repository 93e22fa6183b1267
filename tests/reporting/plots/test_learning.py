import io
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.reporting._plots.learning import draw_learning


def swept(rates=(0.1, 0.2), steps=(30,)):
    """The validation loss is rate + seed + 30 / step, and the training loss half of that."""
    cells = pd.MultiIndex.from_product([rates, [0, 1], steps], names=["rate", "seed", "steps"])
    table = cells.to_frame(index=False).assign(status="ok", mean_loss=9.0, persistence_loss=np.nan)
    table = table.assign(trial=table.index.astype(str), kept_step=20 + 10 * table["seed"])
    curves = table.merge(pd.DataFrame({"check": [1, 2, 3]}), how="cross")
    step = curves["check"] * curves["steps"] // 3
    loss = curves["rate"] + curves["seed"] + 30 / step
    curves = curves[["trial"]].assign(step=step, train_loss=loss / 2, validation_loss=loss)
    return SimpleNamespace(table=table, curves=curves)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_means_ranges_kept_steps_and_known_baselines():
    ax = tg.plot.learning_curves(swept(), where={"rate": 0.1})
    train, validation, kept = (line.get_xydata() for line in ax.lines[:3])
    np.testing.assert_allclose(validation, [[10, 3.6], [20, 2.1], [30, 1.6]])
    np.testing.assert_allclose(train[:, 1], validation[:, 1] / 2)
    np.testing.assert_allclose(kept, validation[1:])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((1.1, 4.1))
    assert legend(ax) == ["training", "validation", "kept", "mean (test)"]
    assert ax.lines[-1].get_ydata() == [9, 9]


def test_many_cells_are_capped_and_the_legend_says_so():
    ax = tg.plot.learning_curves(swept(range(1, 10)), limit=3)
    assert legend(ax)[:4] == ["rate 1", "rate 5", "rate 9", "training"]
    assert ax.get_legend().get_title().get_text().startswith("3 of 9 cells")


def test_by_averages_other_axes_but_never_runs_of_different_lengths():
    ax = tg.plot.learning_curves(swept(steps=(30, 60)), by=[])
    assert legend(ax)[:2] == ["steps 30", "steps 60"]
    assert ax.lines[1].get_ydata()[0] == pytest.approx(3.65)


def test_diverged_trials_are_left_out_and_text_stays_text():
    results = swept()
    results.table.insert(0, "arm", ["$x^$", "$x^$", "_b", "_b"])
    results.table.loc[1, "status"] = "diverged"
    ax = tg.plot.learning_curves(results, by="arm")
    assert ax.lines[1].get_ydata()[0] == pytest.approx(3.1) and legend(ax)[1] == " _b"
    ax.figure.savefig(io.BytesIO())


@pytest.mark.slow
def test_fits_under_vmap_are_seeds():
    x, training = np.sin(np.arange(200.0)), tg.Training(steps=2, checks=4, validation_size=None)
    keys = jax.random.split(jax.random.key(0), 3)
    fitted = jax.vmap(lambda key: tg.fit(key, tg.Linear(lags=2), x, training))(keys)
    ax = tg.plot.learning_curves(fitted)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(fitted.curve["train_loss"][:, -1].mean())
    assert legend(ax) == ["training"]


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        (tg.Fitted({}, 1.0, 1, 1, False), {}, "Set validation_size or checks"),
        (swept().table, {}, "not a DataFrame"),
        (swept(), {"by": "rat"}, "Did you mean 'rate'"),
        (swept(), {"where": {"rate": 3}}, "Choose from: 0.1, 0.2"),
        (swept(), {"limit": 0}, "limit"),
    ],
)
def test_mistakes(results, options, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.plot.learning_curves(results, **options)


def test_an_early_stop_is_not_squeezed_into_a_corner():
    steps = np.arange(31) ** 2
    curves = pd.DataFrame({"trial": "a", "step": steps, "train_loss": np.exp(-steps / 50)})
    table = pd.DataFrame({"trial": ["a"], "seed": 0, "kept_step": 0})
    ax = draw_learning(table, curves.assign(validation_loss=1 + steps / 900), [], 6)
    start, early, end = ax.transData.transform([(step, 1) for step in (0, 36, 900)])[:, 0]
    assert (early - start) / (end - start) == pytest.approx(0.2)
    assert ax.get_xlim()[0] < 0 < 0.01 < ax.get_ylim()[0]
