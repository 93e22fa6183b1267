"""How often `tg.diagnose` names a planted cause, and how well it predicts the gain from more data.

    python benchmarks/diagnosis.py causes ridge    # or tcn
    python benchmarks/diagnosis.py curve ridge     # or tcn
    python benchmarks/diagnosis.py real FILE --column NAME

docs/diagnose.md has the results. Each path has its own seed, from FIRST_SEED on.
"""

import argparse
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import tempgen_jax as tg

FIRST_SEED = 10_000  # the constants were chosen on other paths
TRAIN, TEST = 2000, 1000
Rng = np.random.Generator


def student(rng: Rng, size: int) -> np.ndarray:
    """Innovations of variance 1, with 9 degrees of freedom."""
    return rng.standard_t(9, size) * (7 / 9) ** 0.5


def garch(rng: Rng, size: int) -> np.ndarray:
    """Innovations of GARCH(0.08, 0.9), of variance 1."""
    shocks, variance = rng.normal(size=size + 500), 1.0
    for at, shock in enumerate(shocks):
        shocks[at] = shock * variance**0.5
        variance = 0.02 + 0.08 * shocks[at] ** 2 + 0.9 * variance
    return shocks[500:]


def cut(x: np.ndarray, test_rows: int) -> tg.Series:
    """Unscaled and with no embargo, so that the periods have the stated sizes."""
    return tg.Series(x, test_fraction=test_rows / len(x), buffer=0, scaling="none")


def planted(rng: Rng, train_rows: int, test_rows: int, noise: Any, sd: float, rho: float) -> Any:
    """AR(0.6), whose test period has that deviation and coefficient."""
    shocks = noise(rng, train_rows + test_rows)
    x = lfilter([1], [1, -0.6], shocks[:train_rows])
    later = lfilter([sd], [1, -rho], shocks[train_rows:], zi=rho * x[-1:])[0]
    return cut(np.append(x, later), test_rows)


# The cause that should be named, the innovations, and the test period's deviation and coefficient.
PLANTED = {
    "Overfit": ("overfitting", student, 1, 0.6),
    "Deviation times 1.25": ("difficulty", student, 1.25, 0.6),
    "Coefficient to 0.2": ("staleness", student, 1, 0.2),
    "None": (None, student, 1, 0.6),
    "None, GARCH": (None, garch, 1, 0.6),
}
ALL_ROWS = tg.Training(validation_size=None)
BRIEF = tg.Training(steps=150, chunk=256, learning_rate=5e-3, schedule="cosine")
LONG = tg.Training(
    steps=400, chunk=256, learning_rate=1e-2, schedule="cosine", validation_size=None
)
STOPPED = dataclasses.replace(LONG, validation_size=200)
# The usual learner, and one that overfits.
LEARNERS = {
    "ridge": ((tg.Ridge(24, 1.0), ALL_ROWS), (tg.Ridge(120, 1.0), ALL_ROWS)),
    "tcn": ((tg.TCN(depth=2, width=8), BRIEF), (tg.TCN(depth=3, width=24, kernel_size=3), LONG)),
}


def diagnosed(learner: str, case: str, seed: int) -> tg.Diagnosis:
    """One path of a planted case."""
    model, training = LEARNERS[learner][case == "Overfit"]
    reach = model.receptive_field
    rows = round((TRAIN + reach) * (8 / 7 if training.validation_size else 1))
    series = planted(np.random.default_rng(seed), rows, TEST + reach, *PLANTED[case][1:])
    return tg.diagnose(series, model, training, ask="parts", progress=False)


def causes(learner: str, paths: int) -> None:
    """The share of paths on which each cause is named, and on which any false one is."""
    for case, (cause, *_) in PLANTED.items():
        found = [diagnosed(learner, case, FIRST_SEED + at).parts for at in range(paths)]
        named, low, high, value = (
            pd.DataFrame([x[name] for x in found], range(paths))
            for name in ("named", "low", "high", "value")
        )
        false = named.drop(columns=cause or []).any(axis=1)
        missed = ((low > value.mean()) | (high < value.mean())).mean()
        shares = ", ".join(f"{name} {share:.1%}" for name, share in named.mean().items())
        print(f"{case}: {shares}; any false {false.mean():.1%}", flush=True)
        print(f"  intervals that missed their mean: {missed.round(3).to_dict()}", flush=True)


def autoregressive(noise: Any) -> Callable[[Rng, int], np.ndarray]:
    """AR(0.6) with those innovations."""
    return lambda rng, rows: lfilter([1], [1, -0.6], noise(rng, rows + 50))[50:]


def glm(rng: Rng, rows: int) -> np.ndarray:
    """The nonlinear process of Ziemann and Tu (2022), in 16 channels."""
    key = jax.random.key(rng.integers(2**31))
    return np.asarray(tg.StableGLM(dimension=16, noise=0.5).sample(key, rows))


def nonlinear(rng: Rng, rows: int) -> np.ndarray:
    """A threshold autoregression in four lags, of which a linear model explains little."""
    x = 0.3 * rng.normal(size=rows + 200)
    for t in range(4, len(x)):
        x[t] += 0.6 - abs(x[t - 1] - 0.5 * x[t - 3]) + 0.5 * np.tanh(3 * x[t - 2] * x[t - 4])
    return x[200:] / 0.5


# The sampler, the learner and the training targets.
CURVES = {
    "ridge": {
        "AR": (autoregressive(Rng.standard_normal), tg.Ridge(200, 0.0), ALL_ROWS, 900),
        "GARCH": (autoregressive(garch), tg.Ridge(200, 0.0), ALL_ROWS, 900),
        "AR, small": (autoregressive(Rng.standard_normal), tg.Ridge(40, 0.0), ALL_ROWS, 180),
    },
    "tcn": {
        "StableGLM": (glm, tg.TCN(depth=1, width=32, kernel_size=2), STOPPED, 160),
        "threshold, small": (nonlinear, tg.TCN(depth=1, width=24, bias=True), STOPPED, 150),
    },
}
CURVE_TEST = 4000
_MOST_ROWS = 50_000


def tested_later(series: tg.Series, rows: int) -> tg.Series:
    """The last `rows` before the test period of `series`, and that period."""
    tests = round(series.test_fraction * len(series.values))
    return cut(series.values[-rows - tests :], tests)


def checked(series: tg.Series, rows: int, model: Any, training: Any) -> tuple[str, list[Any]]:
    """Diagnose on the latest `rows` alone. Then train on the predicted sizes, and compare."""
    found = tg.diagnose(
        tested_later(series, rows), model, training, ask="more_data", progress=False
    )
    table, seeds = found.more_data, found.results.table["seed"].nunique()
    spare, predicted = rows - table["n"][table["measured"]].max(), []
    for row in table[~table["measured"]].itertuples():
        if spare + row.n > (1 - series.test_fraction) * len(series.values) + 0.5:
            break
        longer = tested_later(series, spare + row.n)
        swept = tg.sweep(longer, model, training, seeds=range(100, 100 + seeds), progress=False)
        actual = swept.table["test_loss"].mean()
        predicted.append(
            row._asdict() | {"actual": actual, "actual_ratio": actual / found.test_loss}
        )
    return found.outlook, predicted


def curve(learner: str, paths: int) -> None:
    """Against the loss of a model that is given the rows, and against any exact risk."""
    for case, (sample, model, training, n) in CURVES[learner].items():
        reach = model.receptive_field
        rows, tests = n + reach + (training.validation_size or 0), CURVE_TEST + reach
        outlooks, predicted = [], []
        for at in range(paths):
            series = cut(
                sample(np.random.default_rng(FIRST_SEED + at), rows + 3 * n + tests), tests
            )
            outlook, more = checked(series, rows, model, training)
            outlooks, predicted = [*outlooks, outlook], predicted + more
        print(f"{case}: {pd.Series(outlooks).value_counts().to_dict()}")
        for size, x in pd.DataFrame(predicted).groupby("n"):
            truths = {"the loss": x["actual"]}
            ratio = x["actual"].mean() / (x["actual"] / x["actual_ratio"]).mean()
            if case.startswith("AR"):  # exact for independent windows, and to first order for these
                truths["the exact risk"] = 1 + model.lags / (size - model.lags - 1)
            said = [
                f"{name} is missed by a median of {(x['loss'] / truth - 1).abs().median():.1%} and "
                f"covered on {((x['low'] <= truth) & (truth <= x['high'])).mean():.1%}"
                for name, truth in truths.items()
            ]
            covered = ((x["ratio_low"] <= ratio) & (ratio <= x["ratio_high"])).mean()
            print(
                f"  n = {size}: gain {1 - ratio:.1%}, predicted "
                f"{1 - x['ratio'].median():.1%}, covered on {covered:.1%}, no gain excluded on "
                f"{(x['ratio_high'] < 1).sum() / paths:.1%}; {'; '.join(said)}",
                flush=True,
            )


def real(path: str, column: str | None = None) -> None:
    """Predict from a sixteenth and from a half of the training rows, and then double them."""
    values = tg.split(series := tg.read(path, column))
    x = (series.values[-_MOST_ROWS:] - values.mean) / values.scale
    whole = cut(x, round(0.2 * len(x)))
    for model in (tg.Ridge(96), tg.TCN()):
        for share in (1 / 16, 1 / 2):
            rows = int(0.78 * len(x) * share)
            training = tg.Training(steps=500, validation_size=rows // 8)
            outlook, predicted = checked(whole, rows, model, training)
            said = [
                f"n = {p['n']:,}: {p['ratio']:.3f} ({p['ratio_low']:.3f} to {p['ratio_high']:.3f})"
                f", luck {p['luck']:.3f}, actual {p['actual_ratio']:.3f}; the loss is "
                f"{p['loss'] / p['actual'] - 1:+.1%} off, and covered: "
                f"{p['low'] <= p['actual'] <= p['high']}"
                for p in predicted[:1]
            ]
            print(type(model).__name__, f"{rows:,} rows: {outlook}", *said, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tg.TempgenWarning)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["causes", "curve", "real"])
    parser.add_argument("subject", help="ridge or tcn, or for real a file")
    parser.add_argument("--column")
    parser.add_argument("--paths", type=int, default=200)
    given = parser.parse_args()
    if given.job == "real":
        real(given.subject, given.column)
    else:
        {"causes": causes, "curve": curve}[given.job](given.subject, given.paths)
