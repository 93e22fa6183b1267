"""How often a forecaster's 80% bands hold on later rows, which no step has seen.

The last fifth of each file is set aside. A ridge is swept on the rest and refitted on it. It then
forecasts from evenly spaced origins in that fifth, each time from the rows up to the origin.
"""

import argparse
import dataclasses
import warnings
from pathlib import Path

import numpy as np

import tempgen_jax as tg

ORIGINS = 150
CASES = {  # the keywords of `read`, the lags and the leads
    "ETTh1.csv": ({}, 336, 24),
    "beijing_pm25.csv": ({"column": "pm2.5", "preprocess": "fill:3"}, 48, 6),
    "co2_weekly.csv": ({"preprocess": ["fill:20", "difference"]}, 104, 13),
    "exchange_rate.csv": ({"preprocess": "difference"}, 10, 10),
}


def head(series: tg.Series, rows: int) -> tg.Series:
    assert series.times is not None
    return dataclasses.replace(series, values=series.values[:rows], times=series.times[:rows])


def coverage(path: Path, keywords: dict, lags: int, leads: int) -> str:
    series = tg.read(
        path, keywords.get("column") or tg.columns(path), preprocess=keywords.get("preprocess")
    )
    known, training = len(series.values) * 4 // 5, tg.Training(horizon=range(1, leads + 1))
    model = tg.PerChannel(tg.Ridge(lags, 1.0, bias=True))
    results = tg.sweep(head(series, known), model, training, seeds=1, progress=False)
    forecaster, inside = results.forecaster(0, refit=True), []
    for stop in np.linspace(known, len(series.values) - leads, ORIGINS).astype(int):
        actual = series.values[stop : stop + leads].ravel()
        if not np.isnan(series.values[stop - leads : stop + leads]).any():
            made = forecaster.predict(head(series, stop))
            inside.append(((made["low"] <= actual) & (actual <= made["high"])).to_numpy())
    shares = np.reshape(inside, (len(inside), leads, -1)).mean(axis=2)
    found = tg.stats.mean([part.mean() for part in np.array_split(shares, 8)])
    return (
        f"{path.name:18} {len(shares)} origins, {leads} leads: {shares.mean():.0%} "
        f"({found.low:.0%} to {found.high:.0%}), first lead {shares[:, 0].mean():.0%}, "
        f"last {shares[:, -1].mean():.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"with {', '.join(CASES)}")
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore", tg.TempgenWarning)
    for name, case in CASES.items():
        print(coverage(folder / name, *case))
    print("The 95% intervals are over 8 successive batches of origins.")


if __name__ == "__main__":
    main()
