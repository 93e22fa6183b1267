"""`compare`: from files, columns or `Series` to labelled series, and from there to a report."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax import _checks
from tempgen_jax.models import Model
from tempgen_jax.studies._compare.design import PRESETS, design
from tempgen_jax.studies._compare.findings import NAME, analyse
from tempgen_jax.studies._framework.outcome import Outcome
from tempgen_jax.studies._framework.run import default_folder, describe, execute
from tempgen_jax.studies._framework.study import Design, PresetName

MAX_SERIES = 8
_ONE_SOURCE = (str, os.PathLike, tg.Series, pd.DataFrame, pd.Series)
_Source = str | os.PathLike[str] | tg.Series | pd.DataFrame | pd.Series
_Data = _Source | Sequence[_Source] | Mapping[str, _Source]


def compare(
    data: _Data,
    columns: str | Iterable[str] = (),
    *,
    out: str | os.PathLike[str] | None = None,
    preset: PresetName = "quick",
    read: Mapping[str, Any] | None = None,
    model: Model | None = None,
    steps: int | None = None,
    seeds: int | None = None,
    progress: bool | None = None,
) -> Outcome:
    """Train one model on 2 to 8 series, at equal N and at matched N_eff, and write a report.

    The report says whether each difference seen at equal N survives matching. Run it again to
    resume.

    Args:
        data: A path, a pandas object or a `Series`; a list of them; or a dict from label to one.
            A single source is compared column by column.
        columns: Several columns of one file, one column of every file, or one for each file.
        out: The folder for the store and the report. Default: a folder under `runs/`.
        preset: "quick" or "paper", which has a larger model, more steps and more seeds.
        read: Keywords for `tg.read`, such as `preprocess`. A `Series` keeps its own settings.
        model: A model of one channel, in place of the preset's TCN.
        steps: The training steps of every trial, in place of the preset's.
        seeds: The number of seeds, in place of the preset's.
        progress: As in `tg.sweep`.

    Example:
        >>> import tempfile
        >>> import jax
        >>> import tempgen_jax as tg
        >>> key = jax.random.key(0)
        >>> data = {f"rho {rho}": tg.Series(tg.AR1(rho).sample(key, 8000)) for rho in (0.2, 0.8)}
        >>> small = {"model": tg.Linear(lags=2), "steps": 200, "seeds": 3}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     outcome = tg.studies.compare(data, out=folder, **small)
        >>> sizes = outcome.table.groupby(["arm", "source"])["n"].first()
        >>> print(sizes.to_string(header=False))  # matching adds rows
        equal N        rho 0.2     527
                       rho 0.8     527
        matched N_eff  rho 0.2     527
                       rho 0.8    3055
    """
    made, folder = _prepare(data, columns, out, preset, read, model, steps, seeds)
    return execute(NAME, analyse, made, folder, progress)


def plan_comparison(
    data: _Data,
    columns: str | Iterable[str] = (),
    *,
    out: str | os.PathLike[str] | None = None,
    preset: PresetName = "quick",
    read: Mapping[str, Any] | None = None,
    model: Model | None = None,
    steps: int | None = None,
    seeds: int | None = None,
) -> str:
    """Check the arguments of `compare` and describe what it would do, without training.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> key = jax.random.key(0)
        >>> data = {f"rho {rho}": tg.Series(tg.AR1(rho).sample(key, 8000)) for rho in (0.2, 0.8)}
        >>> print(tg.studies.plan_comparison(data))  # doctest: +ELLIPSIS
        preset: quick
        ...
        sizes: N 527 when equal; N_eff 350 when matched; ...
        model: TCN of depth 3, width 16, kernel 5
        ...
    """
    return describe(*_prepare(data, columns, out, preset, read, model, steps, seeds))


def _prepare(
    data: Any, columns: Any, out: Any, preset: str, read: Any, model: Any, steps: Any, seeds: Any
) -> tuple[Design, Path]:
    size = PRESETS[_checks.choice("preset", preset, PRESETS)]
    if steps is not None:
        size = dataclasses.replace(size, steps=_checks.whole("steps", steps))
    if seeds is not None:
        size = dataclasses.replace(size, seeds=_checks.whole("seeds", seeds, 2))
    series = gather(data, [columns] if isinstance(columns, str) else list(columns), read or {})
    made = design(series, preset, size, model)
    if out is None:
        first = next(iter(series.values()))
        words = [NAME, Path(first.origin).stem, *series, *map(str, first.preprocess)]
        out = default_folder(dict.fromkeys(words + [preset] * (preset != "quick")), NAME)
    return made, Path(out)


def gather(data: Any, columns: list[str], read: Mapping[str, Any]) -> dict[str, Any]:
    """Each series to compare, of one channel, under a label of its own."""
    if isinstance(data, Mapping):
        sources = list(data.values())
    else:
        sources = list(data) if isinstance(data, list | tuple) else [data]
    for source in sources:
        if not isinstance(source, _ONE_SOURCE):
            raise tg.SettingsError(
                f"compare takes paths, pandas objects or Series, not a {type(source).__name__}. "
                "For an array, use tg.Series(values)."
            )
    if (columns or read) and sources and all(isinstance(one, tg.Series) for one in sources):
        raise tg.SettingsError("columns and read are for files. A Series keeps its own settings.")
    if len(sources) == 1 and not isinstance(data, Mapping):
        found = _columns_of(sources[0], columns, read)
    else:
        _check_count(len(sources))
        if len(columns) not in (0, 1, len(sources)):
            raise tg.SettingsError(
                f"There are {len(sources)} files and {len(columns)} columns. Give one column "
                "for all the files, or one for each."
            )
        each = columns if len(columns) > 1 else (columns or [None]) * len(sources)
        found = [
            one if isinstance(one, tg.Series) else tg.read(one, column, **read)
            for one, column in zip(sources, each, strict=True)
        ]
    labels = [str(key) for key in data] if isinstance(data, Mapping) else _labels(found)
    for label, series in zip(labels, found, strict=True):
        if len(series.names) != 1:
            raise tg.SettingsError(
                f"{label} has {len(series.names)} channels. Choose one of them with --column."
            )
    return dict(zip(labels, found, strict=True))


def _columns_of(source: Any, columns: list[str], read: Mapping[str, Any]) -> list[Any]:
    if isinstance(source, tg.Series):
        _check_count(len(source.names))
        source = dataclasses.replace(source, target=(), exclude=(), labels=None)
        return [
            dataclasses.replace(source, values=values, names=(name,))
            for name, values in zip(source.names, source.values.T, strict=True)
        ]
    columns = columns or tg.columns(source, **read)
    _check_count(len(columns))
    # One by one, since the signals of a recording may differ in rate.
    return [tg.read(source, column, **read) for column in columns]


def _check_count(count: int) -> None:
    if count < 2:
        raise tg.SettingsError(
            f"A comparison needs at least two series, not {count}. Give more files or columns. "
            "For one series, use `tempgen inspect`, or `tempgen run fair --data FILE`."
        )
    if count > MAX_SERIES:
        raise tg.SettingsError(
            f"A comparison takes at most {MAX_SERIES} series, not {count:,}. Choose some with "
            "--column, or give fewer files."
        )


def _labels(found: list[Any]) -> list[str]:
    """The shortest names that tell the series apart."""
    names, files = [one.names[0] for one in found], [one.origin for one in found]
    both = [f"{one.names[0]} in {one.origin}" if one.origin else one.names[0] for one in found]
    for labels in (names, files, both):
        if all(labels) and len(set(labels)) == len(found):
            return labels
    return [f"{label} ({number})" for number, label in enumerate(both, 1)]
