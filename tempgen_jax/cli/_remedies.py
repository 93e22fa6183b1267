"""The options that cure an unreliable N_eff. Each is tried on the series before it is offered."""

import dataclasses
from collections.abc import Iterator

from tempgen_jax.data import Series
from tempgen_jax.errors import TempgenError
from tempgen_jax.mixing import Diagnosis, dependence

_MOST_TRIED = 2_000_000  # rows; beyond them the trials would take longer than the answer
_LEAST_TAU = 0.25  # below it the step has overshot, as in differencing what was already steady


@dataclasses.dataclass(frozen=True)
class Remedy:
    options: str
    effect: str
    n_eff: float | None  # None if it was not tried


def remedies(series: Series, diagnosis: Diagnosis) -> list[Remedy]:
    """The first two candidates that give a reliable N_eff, or of a huge series the first two."""
    found = []
    for effect, step, stride in _candidates(series, diagnosis):
        n_eff = None
        if len(series.values) <= _MOST_TRIED:
            steps = [*series.preprocess, step] if step else series.preprocess
            try:
                after = dependence(dataclasses.replace(series, preprocess=steps, stride=stride))
            except TempgenError:  # nothing is left of the series, so this is no remedy
                continue
            if not after.reliable or after.tau < _LEAST_TAU:
                continue
            n_eff = after.n_eff
        options = [f"--preprocess {step}"] * bool(step)
        options += [f"--read stride={stride}"] * (stride != series.stride)
        found.append(Remedy(" ".join(options), effect, n_eff))
        if len(found) == 2:
            break
    return found


def _candidates(series: Series, diagnosis: Diagnosis) -> Iterator[tuple[str, str, int]]:
    """(effect, step, stride). Steps come before thinning, so their lags count unthinned rows."""
    stride, reasons = series.stride, diagnosis.reasons
    if diagnosis.period:
        rows = max(round(diagnosis.period * stride), 2)
        yield "removes the mean cycle", f"seasonal:{rows}", stride
        yield "keeps one value per cycle", "", rows
        if rate := series.prepared().rate:
            edge = rate / diagnosis.period / 4
            yield "keeps what is slower than the cycle", f"bandpass:0,{edge:.2g}", stride
        yield "keeps the changes from cycle to cycle", f"difference:{rows}", rows
    if "drift" in reasons:
        yield "keeps the changes", "difference" if stride == 1 else f"difference:{stride}", stride
    if "sparse" in reasons:
        found = diagnosis.found
        rows = stride * round(found.n / (found.n - found.n_missing))
        yield "drops the empty rows", "", rows
        yield "drops the empty rows, for N_eff only", f"fill:{rows - 1}", rows
