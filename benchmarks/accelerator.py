"""All that should be measured on a GPU, in one command of at most 8 minutes.

It runs from a checkout, with nothing installed or plotted. Each part is a new process with a time
limit, so JAX and PyTorch never share the card, and a part that fails or is cut off loses only its
own later figures. The JSON is rewritten after each figure.
"""

import argparse
import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Figures = Iterator[tuple[str, Any]]

_MARK = "figure: "
_DEPTH = 4
_SECONDS = 470
# Each part's share of the time. What one leaves goes to those after it.
_SHARES = {"check": 3, "torch": 3, "forms": 7, "grid": 5, "cold": 3, "again": 1, "loop": 2}


def check(smoke: bool, _: str) -> Figures:
    from tempgen_jax.sweeps import _bench
    from tempgen_jax.sweeps._machines import devices

    yield from devices.environment().items()
    for form in ("jax", "conv"):
        os.environ["TEMPGEN_KERNEL"] = form
        yield f"check, {form}", _bench.check()


def forms(smoke: bool, _: str) -> Figures:
    """Trial-steps a second, on each device."""
    import jax

    from tempgen_jax.sweeps import _bench

    if smoke:
        _bench._STEPS = 4
    trials = jax.device_count() * (2 if smoke else 256)
    for precision, form in itertools.product(("tf32", "bf16", "float32"), ("jax", "conv")):
        os.environ["TEMPGEN_KERNEL"] = form
        found = _bench.throughput("pooled", trials, 0.01 if smoke else 4, precision=precision)
        yield f"sweep, {form}, {precision}", found["trial_steps_per_second"] / jax.device_count()


def torch(smoke: bool, _: str) -> Figures:
    """Trial-steps a second, with TF32 allowed."""
    import torch

    import _torch_tcn
    from tempgen_jax.sweeps._workload import DEPTHS

    card = torch.cuda.is_available()
    device, wait = ("cuda", torch.cuda.synchronize) if card else ("cpu", lambda: None)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    yield "torch", f"{torch.__version__} on {torch.cuda.get_device_name() if card else 'cpu'}"

    def rate(step: Callable[[], Any], lanes: float) -> float:
        def timed(calls: int) -> float:
            started = time.perf_counter()
            for _ in range(calls):
                step()
            wait()
            return (time.perf_counter() - started) / calls

        timed(3)
        calls = 1 if smoke else max(round(0.3 / timed(3)), 1)
        return lanes / statistics.median(timed(calls) for _ in range(3))

    for depth in DEPTHS:
        yield f"loop, depth {depth}", rate(*_torch_tcn.train(device, "conv1d", depth, 1))
    for lanes, form in itertools.product((2,) if smoke else (256, 1024), _torch_tcn.FORMS):
        work = _torch_tcn.train(device, form, _DEPTH, lanes, graphed=card)
        yield f"vmap, {form}, {lanes} lanes", rate(*work)


def grid(smoke: bool, _: str) -> Figures:
    import paper_grid

    results, cost = paper_grid.run_sweep(paper_grid.SMOKE_GRID if smoke else paper_grid.GRID)
    steps = results.table.groupby("depth")["steps"].sum().to_dict()
    yield "grid", cost | {"kernel": results.info["kernel"], "steps": list(steps.items())}


def ordinary(job: str, smoke: bool, path: str) -> Figures:
    """Its figure is the wall time of its process."""
    import cold_start

    if smoke:
        cold_start.GRID, cold_start.STEPS = {"depth": [2], "width": [16], "dropout": [0.1]}, 25
    cold_start.JOBS[job](path)
    yield from ()


PARTS: dict[str, Callable[[bool, str], Figures]] = {
    **{part.__name__: part for part in (check, torch, forms, grid)},
    **dict.fromkeys(["cold", "again"], functools.partial(ordinary, "tempgen")),
    "loop": functools.partial(ordinary, "torch"),
}


def ratios(found: dict[str, Any]) -> dict[str, float]:
    """Those that the figures so far allow. Above 1, the sweep is the faster."""

    def best(start: str, without: str = "bf16") -> float:  # PyTorch is not timed in bf16
        return max(
            (x for k, x in found.items() if k.startswith(start) and without not in k), default=0
        )

    def seconds(part: str) -> float:
        return 0 if part in found["failed"] else found["seconds"].get(part, 0)

    pairs = {
        "against the loop": (best("sweep, "), found.get(f"loop, depth {_DEPTH}")),
        "against vmap": (best("sweep, "), best("vmap, ")),
        "ordinary job, cold": (seconds("loop"), seconds("cold")),
        "ordinary job, again": (seconds("loop"), seconds("again")),
    }
    if "grid" in found and "torch" not in found["failed"]:
        loop = sum(n / found[f"loop, depth {depth}"] for depth, n in found["grid"]["steps"])
        pairs["grid, against the loop's steps alone"] = loop, found["grid"]["wall_seconds"]
    return {name: a / b for name, (a, b) in pairs.items() if a and b}


def stand_in(path: Path) -> str:
    """A file of ETTh1's length. The time does not depend on its values."""
    import numpy as np

    hours = np.arange(17_420)
    values = np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(0, 0.3, len(hours))
    np.savetxt(path, values, header="OT", comments="")
    return str(path)


def run(asked: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """Every part in turn."""
    found: dict[str, Any] = {"smoke": asked.smoke, "seconds": {}, "failed": {}}
    data, end = asked.data or stand_in(folder / "series.csv"), time.monotonic() + _SECONDS
    asked.out.parent.mkdir(parents=True, exist_ok=True)

    def save() -> None:
        asked.out.write_text(json.dumps(found | {"ratios": ratios(found)}, indent=2) + "\n")

    for index, part in enumerate(PARTS):
        limit = (end - time.monotonic()) * _SHARES[part] / sum([*_SHARES.values()][index:])
        command = [sys.executable, __file__, "--part", part, "--data", data]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", ".")]),
            "JAX_COMPILATION_CACHE_DIR": str(folder / ("cold" if part == "again" else part)),
        }
        started = time.perf_counter()
        with subprocess.Popen(
            command + ["--smoke"] * asked.smoke, env=environment, stdout=subprocess.PIPE, text=True
        ) as process:
            (timer := threading.Timer(limit, process.kill)).start()
            for line in process.stdout or ():
                print(line.removeprefix(_MARK), end="", flush=True)
                if line.startswith(_MARK):
                    found.update([json.loads(line.removeprefix(_MARK))])
                    save()
            process.wait()
            timer.cancel()
        found["seconds"][part] = taken = time.perf_counter() - started
        if process.returncode:
            found["failed"][part] = "out of time" if taken >= limit else "see its error"
        save()
    return found


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", help="ETTh1.csv. The default is a made-up series of its length")
    parser.add_argument("--out", type=Path, default=HERE / "results" / "accelerator.json")
    parser.add_argument("--smoke", action="store_true", help="a rehearsal, small enough for a CPU")
    parser.add_argument("--part", choices=PARTS, help="only run this one, in this process")
    asked = parser.parse_args()
    if asked.part:
        for figure in PARTS[asked.part](asked.smoke, asked.data):
            print(_MARK + json.dumps(figure), flush=True)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        found = run(asked, Path(folder))
    print(*(f"{name}: {ratio:.3g}x" for name, ratio in ratios(found).items()), sep="\n")
    print(f"Failed: {found['failed'] or 'nothing'}. Wrote {asked.out}")
    wrong = [x for name, x in found.items() if name.startswith("check, ") and not x["passed"]]
    return int(bool(found["failed"] or wrong))


if __name__ == "__main__":
    sys.exit(main())
