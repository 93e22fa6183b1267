"""The usual ETTh1 protocol at 96 leads, through the public interface.

The first 8,640 rows train and set the scale, the next 2,880 validate, and the next 2,880 test.
Windows may reach back over a cut. Errors are means over 2,785 origins, 96 leads and 7 channels.
The TCN's settings and its stopping step are chosen on validation. Only the winner is tested.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import jax
import numpy as np

import tempgen_jax as tg

TRAIN, VALIDATE, TEST = 8640, 11_520, 14_400
LEADS = range(1, 97)
ORIGINS = TEST - VALIDATE - len(LEADS) + 1
DEPTHS, RATES, SEEDS = (5, 6, 7), (3e-4, 1e-3), range(3)

fit = jax.jit(tg.fit, static_argnums=1)


def errors(model: Any, params: Any, values: np.ndarray) -> tuple[float, float]:
    """The test MSE and MAE."""
    inputs = values[VALIDATE - model.receptive_field : TEST - len(LEADS)]
    actual = values[VALIDATE - 1 + np.arange(ORIGINS)[:, None] + LEADS]
    error = np.asarray(tg.predict(model, params, inputs, horizon=LEADS)) - actual
    return float(np.mean(error**2)), float(np.mean(np.abs(error)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="ETTh1.csv, from github.com/zhouhaoyi/ETDataset")
    path = parser.parse_args().file
    values = tg.read(path, tg.columns(path)).values
    if len(values) < TEST:
        parser.error(f"the protocol needs {TEST:,} rows, and {path} has {len(values):,}")
    values = (values - values[:TRAIN].mean(axis=0)) / values[:TRAIN].std(axis=0)
    known = values[:VALIDATE]

    baselines = {
        "Naive()": tg.Naive(),
        "Naive(24)": tg.Naive(24),
        "PerChannel(Ridge(336))": tg.PerChannel(tg.Ridge(336)),
    }
    for name, model in baselines.items():
        fitted = fit(jax.random.key(0), model, values[:TRAIN], tg.Training(horizon=LEADS))
        print("{:24} MSE {:.4f}  MAE {:.4f}".format(name, *errors(model, fitted.params, values)))

    runs = {}
    for depth, rate in itertools.product(DEPTHS, RATES):
        model = tg.PerChannel(tg.TCN(depth=depth, weight_init="identity"))
        training = tg.Training(
            steps=1000,
            chunk=256,
            learning_rate=rate,
            schedule="cosine",
            horizon=LEADS,
            validation_size=ORIGINS,
            checks=10,
            keep="best",
        )
        fits = [fit(jax.random.key(seed), model, known, training) for seed in SEEDS]
        loss = np.mean([fitted.validation_loss for fitted in fits]) / values.shape[1]
        runs[f"depth {depth}, rate {rate:g}"] = loss, model, fits
        print(f"TCN, depth {depth}, rate {rate:g}: validation MSE {loss:.4f}", flush=True)

    name = min(runs, key=lambda name: runs[name][0])
    _, model, fits = runs[name]
    found = np.array([errors(model, fitted.params, values) for fitted in fits])
    print(f"Chosen: {name}. The 95% intervals cover seeds, on this one test stretch.")
    for measure, column in zip(("MSE", "MAE"), found.T, strict=True):
        mean = tg.stats.mean(column)
        print(f"PerChannel(TCN) {measure} {mean.value:.4f} ({mean.low:.4f} to {mean.high:.4f})")


if __name__ == "__main__":
    main()
