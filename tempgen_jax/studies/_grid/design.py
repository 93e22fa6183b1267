"""A user's own grid, read from a TOML file."""

import dataclasses
import functools
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import tempgen_jax as tg
from tempgen_jax import _checks
from tempgen_jax.processes import Process
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study, Sweep
from tempgen_jax.studies._grid.findings import NAME, analyse

_KEYS = ("title", "seeds", "metrics", "measures", "source", "model", "training", "over")
_NONE = "none"
_MAX_BYTES = 1 << 20
_MAX_DEPTH = 16
_TOO_DEEP = f"Tables and arrays nest at most {_MAX_DEPTH} deep in a grid file. Flatten it."
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DOTTED = re.compile(rf"(?:\.[ \t]*+{_KEY}[ \t]*+){{{4 * _MAX_DEPTH}}}")
_LEADS = re.compile(r"\s*(\d{1,9})\s*to\s*(\d{1,9})\s*")


def from_file(path: Path) -> Study:
    """The study that the file at `path` describes. The file is read when it is designed."""
    return Study(NAME, "A grid of your own.", functools.partial(_design, path), analyse)


def _design(path: Path, _: Request) -> Design:
    try:
        return _build(_parse(_read(path)), path)
    except tg.SettingsError as error:
        raise tg.SettingsError(f"{path}: {error}") from None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) <= _MAX_BYTES:
            return content.decode("utf-8-sig")
    except OSError as error:
        raise tg.SettingsError(f"Cannot read the file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise tg.SettingsError("This is not UTF-8 text. Save it as UTF-8.") from None
    raise tg.SettingsError("A grid file is at most 1 MiB. Name data with `file` in [source].")


def _parse(text: str) -> dict[str, Any]:
    if _DOTTED.search(text):  # tomllib's memory grows with the square of a key's parts
        raise tg.SettingsError(_TOO_DEEP)
    try:
        level = [content := tomllib.loads(text)]
    except RecursionError:
        raise tg.SettingsError(_TOO_DEEP) from None
    except ValueError as error:
        raise tg.SettingsError(f"This is not valid TOML: {error}.") from None
    for _ in range(_MAX_DEPTH + 1):
        inside = [x for one in level for x in (one.values() if isinstance(one, dict) else one)]
        level = [x for x in inside if isinstance(x, dict | list)]
    if level:
        raise tg.SettingsError(_TOO_DEEP)
    return content


def _build(content: dict[str, Any], path: Path) -> Design:
    _refuse_unknown(content, _KEYS, "the file")
    if "over" not in content and "file" not in _table(content.get("source", {}), "source"):
        raise tg.SettingsError("There is no [over] table. Add one with n or n_eff: n = [2000].")
    over = content.get("over", {})
    builders = {"source": functools.partial(_source, folder=path.parent), "model": _model}
    listed = over if isinstance(over, list) else [over]
    grids = [_axes(_table(grid, "over"), builders) for grid in listed]
    sources = [source for grid in grids for source in grid.get("source", {}).values()]
    if "source" in content or not sources:
        sources.insert(0, builders["source"](content.get("source", {}), "source"))
    model = _model(content.get("model", {}), "model")
    given = _table(content.get("training", {}), "training")
    training = _create(
        tg.Training, given | {"horizon": _leads(given.get("horizon", 1))}, "training"
    )
    seeds, metrics = content.get("seeds", 3), content.get("metrics")

    recordings = [source for source in sources if isinstance(source, tg.Series)]
    shown = ("source", "model", "metrics", "measures")
    settings = {key: content[key] for key in shown if key in content}
    settings |= {"training": dataclasses.asdict(training), "over": listed, "seeds": seeds}
    if notes := [note for series in recordings for note in series.notes]:
        settings["reading"] = " ".join(dict.fromkeys(notes))
    axes = list(dict.fromkeys(axis for grid in grids for axis in grid))
    return Design(
        {MAIN: Sweep(sources[0], model, training, grids, seeds, metrics, content.get("measures"))},
        context={"title": str(content.get("title", "")), "name": path.name, "axes": axes},
        settings=settings,
        warnings=[warning for series in recordings for warning in series.warnings],
        to_extend=functools.partial(_to_extend, path),
    )


def _to_extend(path: Path, arguments: Mapping[tuple[str, str | None], Mapping[str, Any]]) -> str:
    """A store's arguments as the file spells them."""
    tables = []
    for (part, label), values in arguments.items():
        table = part if label is None else f"over.{part}.{json.dumps(label)}"
        keys = (f"{key} = {json.dumps(_NONE if x is None else x)}" for key, x in values.items())
        tables.append(f"{', '.join(keys)} under [{table}]")
    return f"To extend it, set in {path}: {'; '.join(tables)}."


def _with_none(name: str, value: Any, kind: Any = tg.Training) -> Any:
    """TOML has no None, so a setting that may be None takes "none" for it."""
    optional = [field.name for field in dataclasses.fields(kind) if "None" in str(field.type)]
    return None if value == _NONE and name in optional else value


def _axes(grid: dict[str, Any], builders: dict[str, Callable[..., Any]]) -> dict[str, Any]:
    """The grid, with each table under `source` or `model` built into its object."""
    for axis in builders.keys() & grid.keys():
        labelled = _table(grid[axis], f"over.{axis}")
        grid[axis] = {
            label: builders[axis](table, f"over.{axis}.{label}")
            for label, table in labelled.items()
        }
    for axis, values in grid.items():
        plain = functools.partial(_with_none, axis.removeprefix("training."))
        grid[axis] = list(map(plain, values)) if isinstance(values, list) else plain(values)
    for axis in {"horizon", "training.horizon"} & grid.keys():
        values = _leads(grid[axis])
        grid[axis] = list(map(_leads, values)) if isinstance(values, list) else values
    return grid


def _leads(value: Any) -> Any:
    """The text "1 to 96" as those leads, and any other value as it is."""
    if not isinstance(value, str):
        return value
    if not (ends := _LEADS.fullmatch(value)) or int(ends[1]) > int(ends[2]):
        raise tg.SettingsError(
            f'Write horizon as a number, a list such as [1, 6, 24], or "1 to 24", not {value!r}.'
        )
    return range(int(ends[1]), int(ends[2]) + 1)


def _source(value: Any, where: str, folder: Path) -> Any:
    table = _table(value, where)
    if ("process" in table) == ("file" in table):
        raise tg.SettingsError(
            f'[{where}] needs either process = "AR1" or file = "data.csv", and not both.'
        )
    if "process" in table:
        return _create(_public("process", table.pop("process"), _is_process), table, where)
    file = table.pop("file")
    if not isinstance(file, str):
        raise tg.SettingsError(f"file in [{where}] must be a path in quotes, not {file!r}.")
    if "path" in table:  # `read` refuses every other unknown key, but has one of this name
        raise tg.SettingsError(f"Unknown key 'path' in [{where}]. The path is given by file.")
    return tg.read(file if file.startswith("~/") else folder / file, **table)


def _model(value: Any, where: str) -> Any:
    table = _table(value, where)
    return _create(_public("model", table.pop("name", "TCN"), _is_model), table, where)


def _is_process(found: Any) -> bool:
    return issubclass(found, Process) and found is not Process


def _is_model(found: Any) -> bool:
    return hasattr(found, "receptive_field") and found is not tg.Windowed  # which wraps code


def _public(kind: str, name: Any, fits: Callable[[Any], bool]) -> Any:
    """The public dataclass of this name that `fits`, so new ones need no entry here."""
    classes = {
        public: found
        for public in dir(tg)
        if public[0].isupper()
        and dataclasses.is_dataclass(found := getattr(tg, public))
        and fits(found)
    }
    name = {public.lower(): public for public in classes}.get(str(name).lower(), name)
    return classes[_checks.choice(kind, name, classes)]


def _create(kind: Any, table: dict[str, Any], where: str) -> Any:
    # Flax gives every module the fields `parent` and `name`, which are no settings.
    fields = [f for f in dataclasses.fields(kind) if f.init and f.name not in ("parent", "name")]
    _refuse_unknown(table, [field.name for field in fields], f"[{where}]")
    for field in fields:
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in table:
            raise tg.SettingsError(f"[{where}] needs a value for {field.name}.")
        if field.metadata.get("wrapped"):
            table[field.name] = _model(table[field.name], f"{where}.{field.name}")
    return kind(**{name: _with_none(name, value, kind) for name, value in table.items()})


def _table(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise tg.SettingsError(f"{where} must be a table, written [{where}], not {value!r}.")
    return dict(value)


def _refuse_unknown(table: dict[str, Any], known: Iterable[str], where: str) -> None:
    known = list(known)
    for key in table:
        if key not in known:
            raise tg.SettingsError(f"Unknown key {key!r} in {where}. {_checks.suggest(key, known)}")
