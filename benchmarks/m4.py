"""One model for all 414 series of M4 Hourly, scored by the competition's MASE.

The model is chosen on a validation period within the training file, refitted on all of that file,
and asked for the next 48 hours. Only then is the test file read.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np

import tempgen_jax as tg

SEASON, LEADS, LAGS = 24, 48, 336


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with Hourly-train.csv and Hourly-test.csv")
    parser.add_argument("--scaling", default=f"naive:{SEASON}")
    parser.add_argument(
        "--steps", type=int, default=0, help="also enter a hybrid, with these steps"
    )
    asked, started = parser.parse_args(), time.perf_counter()
    warnings.simplefilter("ignore", tg.TempgenWarning)  # the shorter series give no test target

    # A sweep needs a test period that holds a window. Here it sets the bands, and chooses nothing.
    wide = {"id": "V1", "time_axis": 1}
    series = tg.read(
        asked.folder / "Hourly-train.csv",
        scaling=asked.scaling,
        test_fraction=0.41,
        buffer=0,
        **wide,
    )
    # In units of the seasonal naive error, the absolute loss is the MASE.
    training = tg.Training(
        steps=asked.steps or 1,
        batch=8,
        chunk=128,
        schedule="cosine",
        loss="absolute",
        horizon=range(1, LEADS + 1),
        context=LAGS,
        checks=5,
    )
    ridge = tg.Ridge(LAGS, centre=True)
    models = {"seasonal naive": tg.Naive(SEASON), "ridge": ridge}
    models |= {"hybrid": tg.Hybrid(ridge, tg.TCN(depth=5))} if asked.steps else {}
    results = tg.sweep(series, ridge, training, {"model": models}, seeds=1, progress=False)
    chosen = results.best("model").table["model"].item()
    made = [results.forecaster(row, refit=True).predict(series) for row in results.table.index]

    later = tg.read(asked.folder / "Hourly-test.csv", **wide)
    assert later.ids == series.ids
    actual, records = later.values.ravel(), np.split(series.values.ravel(), series.starts[1:])
    units = np.repeat([np.abs(x[SEASON:] - x[:-SEASON]).mean() for x in records], LEADS)
    for row, frame in zip(results.table.to_dict("records"), made, strict=True):
        mase = (np.abs(frame["forecast"] - actual) / units).mean()
        inside = ((frame["low"] <= actual) & (actual <= frame["high"])).mean()
        print(
            f"{row['model']:15} validation {row['validation_loss']:.3f}  MASE {mase:.3f}  "
            f"in the 80% band {inside:.1%}{'  chosen' * (row['model'] == chosen)}"
        )
    print(f"{time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
