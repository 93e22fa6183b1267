"""`tempgen rank` on a backtest of 10,000 series and 5 models, against `pandas.read_csv` of it.

Each runs in a process of its own, so its time includes starting Python.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tempgen_jax as tg
from _output import is_smoke, peak_mib, save

CUTOFFS, LEADS, STRIDE, MODELS = 100, 10, 5, 5
JOBS = {
    "pandas.read_csv": ["-c", "import pandas, sys; pandas.read_csv(sys.argv[1])"],
    "tempgen rank": ["-m", "tempgen_jax", "rank"],
}


def write(path: Path, series: int) -> None:
    """A hundred series are formatted once, and written under many IDs."""
    rng = np.random.default_rng(0)
    own, cutoff, lead = np.indices((100, CUTOFFS, LEADS)).reshape(3, -1)
    days = pd.date_range("2020", periods=CUTOFFS * STRIDE + LEADS)
    y = rng.normal(100, 10, own.size)
    table = {"unique_id": [f"@{i}" for i in own], "ds": days[cutoff * STRIDE + lead + 1]}
    table |= {"cutoff": days[cutoff * STRIDE], "y": y}
    table |= {f"model{i}": y + rng.normal(0, 5 + i / 10, y.size) for i in range(MODELS)}
    header, _, rows = pd.DataFrame(table).to_csv(index=False, float_format="%.4f").partition("\n")
    with path.open("w") as file:
        file.write(f"{header}\n")
        file.writelines(rows.replace("@", f"shop{copy}_") for copy in range(series // 100))


def run(arguments: list[str]) -> dict[str, float]:
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    seconds = {"wall": time.perf_counter() - start, "processor": usage.ru_utime + usage.ru_stime}
    return seconds | {"peak_mib": peak_mib(usage)}


def main() -> None:
    smoke = is_smoke(__doc__)
    sizes, found = [100] if smoke else [2_500, 5_000, 10_000], {name: [] for name in JOBS}
    rows = [series * CUTOFFS * LEADS for series in sizes]
    with tempfile.TemporaryDirectory() as folder:
        for series, count in zip(sizes, rows, strict=True):
            write(path := Path(folder, "backtest.csv"), series)
            for name, arguments in JOBS.items():
                found[name].append(run([*arguments, str(path)]))
                figures = ", ".join(f"{key} {x:,.1f}" for key, x in found[name][-1].items())
                print(f"{count:,} rows, {path.stat().st_size / 2**20:,.0f} MiB: {name}: {figures}")
    ax = tg.plot.figure()
    for name, runs in found.items():
        ax.plot(rows, [one["processor"] for one in runs], marker="o", label=name)
    ax.set(xlabel="rows", ylabel="processor seconds")
    ax.legend()
    save("backtest_speed", {"rows": rows, "runs": found}, ax, smoke)


if __name__ == "__main__":
    main()
