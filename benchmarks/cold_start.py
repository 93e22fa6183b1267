"""An ordinary job from a new process, imports and compiling included, beside PyTorch.

It is 12 small TCNs of 500 steps with validation, at 24 leads of the column OT of ETTh1 (Zhou et al.
2021). The sweep runs with nothing cached, and then again in a second process. The engines take
turns, and each ratio is the median of those within a round. Use an idle machine.

neuralforecast's TCN runs too if --neuralforecast names a Python that has it. It has the same
encoder and steps, but 32 targets a step for our 512, its own decoder, no dropout and no test pass.
"""

import argparse
import copy
import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

GRID = {"depth": [2, 4, 6], "width": [16, 32], "dropout": [0.0, 0.1]}
STEPS, LEADS, VALIDATION, CHUNK, CONTEXT = 500, 24, 1500, 512, 256


def with_tempgen(path: str) -> None:
    import tempgen_jax as tg

    leads = range(1, LEADS + 1)
    training = tg.Training(steps=STEPS, validation_size=VALIDATION, context=CONTEXT, horizon=leads)
    table = tg.sweep(tg.read(path, "OT"), tg.TCN(), training, GRID, seeds=1, progress=False).table
    assert len(table) == math.prod(map(len, GRID.values())) and (table["status"] == "ok").all()


def with_torch(path: str) -> None:
    import pandas as pd
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x = torch.tensor(pd.read_csv(path)["OT"].to_numpy(), dtype=torch.float32, device=device)
    for settings in itertools.product(*GRID.values()):
        _torch_trial((x - x.mean()) / x.std(), *settings)


def _torch_trial(x: Any, depth: int, width: int, dropout: float) -> None:
    import torch
    from torch import nn

    layers = []
    for level in range(depth):
        convolution = nn.Conv1d(width if level else 1, width, 5, dilation=2**level, bias=False)
        layers += [convolution, nn.ReLU(), nn.Dropout(dropout)]
    model = nn.Sequential(*layers, nn.Conv1d(width, LEADS, 1, bias=False)).to(x.device)
    optimizer, history = torch.optim.Adam(model.parameters(), fused=True), 4 * (2**depth - 1)
    test = int(0.8 * len(x))
    validation = test - VALIDATION - CHUNK

    def loss(first: int, count: int) -> Any:
        forecasts = model(x[None, None, first - history : first + count])[0].T
        return ((forecasts - x[first + 1 : first + count + LEADS].unfold(0, LEADS, 1)) ** 2).mean()

    best = float("inf"), model.state_dict()
    for step in range(1, STEPS + 1):
        optimizer.zero_grad()
        model.train()
        loss(int(torch.randint(CONTEXT, validation - CHUNK, ())), CHUNK).backward()
        optimizer.step()
        if step % 25 == 0:
            with torch.no_grad():
                model.eval()
                loss(CONTEXT, VALIDATION)
                if (found := float(loss(validation, VALIDATION))) < best[0]:
                    best = found, copy.deepcopy(model.state_dict())
    with torch.no_grad():
        model.load_state_dict(best[1])
        loss(CONTEXT, validation - CONTEXT), float(loss(test, len(x) - test - LEADS))


def with_neuralforecast(path: str) -> None:
    import pandas as pd
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MSE
    from neuralforecast.models import TCN

    y = pd.read_csv(path)["OT"]
    frame = pd.DataFrame({"unique_id": "OT", "ds": y.index, "y": y})[: int(0.8 * len(y))]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    for depth, width, _ in itertools.product(*GRID.values()):
        model = TCN(
            h=LEADS,
            input_size=4 * (2**depth - 1) + 1,
            kernel_size=5,
            dilations=[2**level for level in range(depth)],
            encoder_hidden_size=width,
            decoder_hidden_size=width,
            loss=MSE(),
            max_steps=STEPS,
            val_check_steps=25,
            windows_batch_size=32,
            **quiet,
        )
        NeuralForecast([model], freq=1).fit(frame, val_size=VALIDATION)


JOBS: dict[str, Callable[[str], None]] = {
    "tempgen": with_tempgen,
    "torch": with_torch,
    "neuralforecast": with_neuralforecast,
}


def seconds(job: str, path: str, cache: str, python: str = sys.executable) -> float:
    """The wall time of `job` in a new process, whose compiled programs are kept in `cache`."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    started = time.perf_counter()
    subprocess.run([python, __file__, path, "--job", job], env=environment, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", help="ETTh1.csv")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--neuralforecast", metavar="PYTHON")
    parser.add_argument("--job", choices=JOBS, help="only run this one, in this process")
    asked = parser.parse_args()
    if asked.job:
        return JOBS[asked.job](asked.path)

    import tempgen_jax as tg
    from _output import save

    times: dict[str, list[float]] = {}
    jobs = {"PyTorch loop": "torch", "tg.sweep, cold": "tempgen", "tg.sweep, again": "tempgen"}
    for _ in range(asked.rounds):
        with tempfile.TemporaryDirectory() as cache:
            for name, job in jobs.items():
                times.setdefault(name, []).append(seconds(job, asked.path, cache))
    if asked.neuralforecast:  # once, beside the last round
        times["neuralforecast"] = [seconds("neuralforecast", asked.path, "", asked.neuralforecast)]
    medians, ratios = {name: statistics.median(each) for name, each in times.items()}, {}
    for name, each in times.items():
        found = [a / b for a, b in zip(times["PyTorch loop"][::-1], each[::-1], strict=False)]
        ratios[name] = statistics.median(found)
        spread = f"{min(found):.2f} to {max(found):.2f}"
        print(f"{name}: {medians[name]:.1f} s, {ratios[name]:.2f}x the loop ({spread})")
    ax = tg.plot.figure(height=2.4)
    ax.bar_label(ax.barh(list(medians), list(medians.values())), fmt=" %.0f s")
    ax.set_xlabel("seconds")
    ax.margins(x=0.12)
    save("cold_start", {"seconds": times, "against_loop": ratios}, ax, smoke=False)


if __name__ == "__main__":
    main()
