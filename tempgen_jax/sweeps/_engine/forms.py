"""Time the forms of the convolution that a job may use, and remember the faster for the card.

One moves half the bytes of the other, but bytes are not time.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax

from tempgen_jax.models import Form
from tempgen_jax.sweeps._design.identity import digest
from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._machines import cache

_CALLS, _ENOUGH_SECONDS = 5, 0.5
_HOPELESS = 10  # times the other's seconds, and then a second call is not waited for

_known: dict[str, tuple[Form, str]] = {}  # where nothing is kept on disk


def remembered(job: Job, device: Any) -> Job:
    """`job` with one form, if this kind of device has timed them on such a job."""
    if len(job.forms) == 1:
        return job
    name = _name(job, device)
    found = _known.get(name) or cache.read(cache.folder(), name)
    return job if found is None else dataclasses.replace(job, forms=found[:1], kernel=found[1])


def timed(job: Job, device: Any, seconds: Callable[[Form], float]) -> Job:
    """`job` with the form whose steps take the fewest `seconds`. One that fails loses."""
    times: dict[Form, float] = {}
    errors = []
    for form in job.forms:
        try:
            times[form] = _quickest(form, seconds, min(times.values(), default=math.inf))
        except (jax.errors.JaxRuntimeError, ValueError) as error:  # out of memory, or no cuDNN
            errors.append(error.with_traceback(None))  # whose frames would hold the lanes
    if not times:
        raise errors[0]
    best, other = sorted(job.forms, key=lambda form: times.get(form, math.inf))
    if other not in times:  # it may work next time, so nothing is remembered
        why = f"{best}: {other} failed on {device.device_kind}"
    else:
        why = f"{best}: {times[other] / times[best]:.2f} times as fast as {other}"
        why += f" on {device.device_kind}"
        _known[name := _name(job, device)] = best, why
        cache.write(cache.folder(), name, (best, why))
    return dataclasses.replace(job, forms=(best,), kernel=why)


def _quickest(form: Form, seconds: Callable[[Form], float], rival: float) -> float:
    first, later = seconds(form), []  # the first call also sets libraries up
    if first > _HOPELESS * max(rival, _ENOUGH_SECONDS):
        return first
    while len(later) < _CALLS and sum(later) < _ENOUGH_SECONDS:
        later.append(seconds(form))
    return min(later)


def _name(job: Job, device: Any) -> str:
    training = job.trials[0].cell.training
    shape = [training.batch, training.chunk, training.precision, job.width.bit_length()]
    card = [device.device_kind, device.client.platform_version, cache.context()]
    return digest([*card, job.network.name, job.traced, *shape])
