"""Describe settings as JSON that stays the same from one run and version to the next.

A description names a user's code and says nothing of what it does. That is for `code.py`.
"""

import dataclasses
import functools
import hashlib
import json
import re
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import optax

from tempgen_jax import _checks, _frozen, models
from tempgen_jax._settings import AUTO
from tempgen_jax.data import BandPass, Resample, Seasonal, Series, Step, in_time, offsets, roles
from tempgen_jax.models import Setting
from tempgen_jax.processes import Process
from tempgen_jax.training import Training

Description = dict[str, Any]

_array_digests: dict[int, str] = {}


def settings(part: Any) -> list[Setting]:
    """The fields of a source, a model or a `Training` that a grid may vary."""
    if not isinstance(part, Series | Process | Training):
        return models.settings(part)
    # A user may edit a default, so theirs always count.
    ours = type(part).__module__.partition(".")[0] == "tempgen_jax"
    return [
        Setting(
            field.name,
            getattr(part, field.name),
            _frozen.unnamed(type(part), field) if ours else dataclasses.MISSING,
        )
        for field in dataclasses.fields(part)  # pyright: ignore[reportArgumentType]
        if not isinstance(part, Series)
        or not (field.name == "values" or field.metadata.get("descriptive"))
    ]


def describe(part: Any, *, defaults: bool = True) -> Description:
    """The type and the fields of `part`, with a fingerprint of any data.

    Without `defaults`, fields at their value in the frozen table are left out. A trial's identity
    is built that way, so neither a new setting nor a new default renames a stored trial.
    """
    is_model = not isinstance(part, Series | Process | Training)
    description: Description = {"type": models.kind(part) if is_model else type(part).__name__}
    for setting in settings(part):
        value = as_json(setting.value)
        if defaults or setting.unnamed is dataclasses.MISSING or value != as_json(setting.unnamed):
            description[setting.name] = value
    if isinstance(part, Series):
        description = with_split(description, part, defaults)
        description["data"] = array_digest(part.values)
        if len(part.starts) > 1:
            description["data"] = digest([description["data"], part.starts])
        if any(isinstance(step, BandPass | Resample) for step in part.preprocess):
            description["rate"] = part.rate  # these steps are set in Hz
        if (part.target or part.exclude) and not defaults:
            description["roles"] = as_json(roles(part))  # a name may pass to another channel
    return description


def with_split(description: Description, series: Series, defaults: bool = True) -> Description:
    """`description`, with how the records of `series` are split, and their times if those count."""
    found = {key: x for key, x in description.items() if key not in ("split_by", "clock")}
    if len(series.starts) == 1:
        return found
    found |= (
        {"split_by": "time" if in_time(series) else "record"} if defaults or in_time(series) else {}
    )
    if series.times is not None and (in_time(series) or _out_of_phase(series)):
        found["clock"] = array_digest(series.times)
    return found


def _out_of_phase(series: Series) -> bool:
    periods = [step.period for step in series.preprocess if isinstance(step, Seasonal)]
    resampled = any(isinstance(step, Resample) for step in series.preprocess)
    return any((offsets(series) if resampled else offsets(series) % p).any() for p in periods)


def added_defaults(kind: str) -> Description:
    """The settings of the type called `kind` that an older store lacks, as its trials had them."""
    parts = re.findall(r"\w+", kind)  # a wrapped model's count as its wrapper's
    return {name: x for part in parts for name, x in _frozen.LATER.get(part, {}).items()}


def digest(value: Any) -> str:
    """A short fingerprint of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def is_code(value: Any) -> bool:
    """Whether `as_json` may give another value, which acts otherwise, the same description."""
    if isinstance(value, list | tuple):
        return any(map(is_code, value))
    return callable(value) or " at 0x" in repr(value)


def as_json(value: Any) -> Any:
    """A setting's value as plain data."""
    if isinstance(value, type | np.dtype):
        return getattr(value, "__name__", str(value))
    value = _checks.plain(value)
    if value is None or isinstance(value, bool | int | float | str):
        return str(value) if value is AUTO else value
    if isinstance(value, optax.GradientTransformation):
        return "transformation"
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, Step):
        return str(value)
    if dataclasses.is_dataclass(value):
        return _nested(value)
    if hasattr(value, "__array__"):
        return array_digest(np.asarray(value))
    if isinstance(value, functools.partial):
        given = [
            *map(as_json, value.args),
            *(f"{k}={as_json(v)}" for k, v in value.keywords.items()),
        ]
        return f"{as_json(value.func)}({', '.join(map(str, given))})"
    return getattr(value, "__name__", type(value).__name__) if is_code(value) else repr(value)


def _nested(value: Any) -> Description:
    """Without defaults, so that a field which its class gains later changes nothing."""
    fields = [f for f in dataclasses.fields(value) if f.name not in ("parent", "name")]
    found = {field.name: as_json(getattr(value, field.name)) for field in fields}
    unnamed = {f.name: _frozen.unnamed(type(value), f, f.default) for f in fields}
    kept = [k for k, x in unnamed.items() if x is dataclasses.MISSING or found[k] != as_json(x)]
    return {"type": type(value).__name__} | {name: found[name] for name in kept}


def array_digest(array: np.ndarray) -> str:
    """A fingerprint of the values. It is remembered for as long as a read-only array lives."""
    if id(array) in _array_digests:
        return _array_digests[id(array)]
    values = array.astype(float)
    values = np.where(np.isnan(values), np.nan, values).astype("<f8", order="C")  # one kind of NaN
    result = digest([array.shape, hashlib.sha256(values.data).hexdigest()])
    if not array.flags.writeable:
        _array_digests[id(array)] = result
        weakref.finalize(array, _array_digests.pop, id(array), None)
    return result
