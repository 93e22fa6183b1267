"""`run`, `plan` and `rebuild`: from a name, a TOML file or a folder to the study it means."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tempgen_jax as tg
from tempgen_jax import _checks
from tempgen_jax.studies._catalogue import STUDIES
from tempgen_jax.studies._compare import findings as comparison
from tempgen_jax.studies._forecast.trial import ranked
from tempgen_jax.studies._framework import recipes
from tempgen_jax.studies._framework.archive import DAMAGE, FILE, damaged, load
from tempgen_jax.studies._framework.outcome import Outcome, bare, conclude
from tempgen_jax.studies._framework.recipes import RecipeName
from tempgen_jax.studies._framework.run import default_folder, describe, execute
from tempgen_jax.studies._framework.study import Design, PresetName, Request, Study
from tempgen_jax.studies._framework.upgrade import upgraded
from tempgen_jax.studies._grid import findings as grid
from tempgen_jax.studies._grid.design import from_file
from tempgen_jax.sweeps import from_leader

_Path = str | os.PathLike[str]
_MOST_LEADS = 10_000
_IN_A_FOLDER = {"horizon": "h{}", "season": "season{}", "seconds": "{:g}s"}
_FROM_STORE = {"forecast": ranked}  # what else an older record gets from its store


def run(
    study: _Path,
    *,
    preset: PresetName | None = None,
    out: _Path | None = None,
    data: _Path | Iterable[_Path] = (),
    columns: str | Iterable[str] = (),
    read: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    horizon: int | None = None,
    recipe: RecipeName | None = None,
    season: int | None = None,
    seconds: float | None = None,
) -> Outcome:
    """Run a study, or the grid in a TOML file, and write its report. Run it again to resume.

    Args:
        study: A name from `available()`, or the path of a `.toml` file.
        preset: "quick" (the default) or "paper".
        out: The folder for the store and the report. Default: a folder under `runs/`.
        data: Recordings to use in place of the study's synthetic process.
        columns: The columns or channels to read from them.
        read: Keywords for `tg.read`.
        progress: As in `tg.sweep`.
        horizon: For "forecast" and "diagnose": predict the leads from 1 to this. Default: 1.
        recipe: For "fair", "scaling" and "ecg": "learn" (the identity start, and the best weights
            on validation) or "plain" (He's start, and the last weights). Default: "learn". A
            named one has its own default folder, and a folder that holds the other is refused.
        season: For "forecast": the rows in a season, or 1 for none. Default: found in the data.
        seconds: For "forecast": about how long `tg.tune` may search. Default: a small fixed grid.

    Example:
        >>> import pathlib, tempfile
        >>> import tempgen_jax as tg
        >>> text = '''
        ... source = { process = "AR1" }
        ... model = { name = "Linear", lags = 4 }
        ... over = { n = [500, 1000] }
        ... '''
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     grid = pathlib.Path(folder, "grid.toml")
        ...     _ = grid.write_text(text)
        ...     outcome = tg.studies.run(grid, out=folder)  # or a name, such as "fair"
        >>> outcome.table.groupby("n").size().to_dict()
        {500: 3, 1000: 3}
    """
    ahead = {"horizon": horizon, "season": season, "seconds": seconds}
    chosen, design, folder = _prepare(study, preset, out, data, columns, read, ahead, recipe)
    return execute(chosen.name, chosen.analyse, design, folder, progress)


def plan(
    study: _Path,
    *,
    preset: PresetName | None = None,
    out: _Path | None = None,
    data: _Path | Iterable[_Path] = (),
    columns: str | Iterable[str] = (),
    read: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    recipe: RecipeName | None = None,
    season: int | None = None,
    seconds: float | None = None,
) -> str:
    """Check the arguments of `run` and describe what it would do. Nothing is trained or written.

    Example:
        >>> import tempgen_jax as tg
        >>> print(tg.studies.plan("blocking", preset="paper"))  # doctest: +ELLIPSIS
        preset: paper
        from the paper: N = 16,384, c0 = 0.5, depths 2, 4, 6, 8, kernel 5
        ...
        paths: 10,000
        Results would go to runs...blocking-paper.
    """
    ahead = {"horizon": horizon, "season": season, "seconds": seconds}
    _, design, folder = _prepare(study, preset, out, data, columns, read, ahead, recipe)
    return describe(design, folder)


def rebuild(folder: str | os.PathLike[str]) -> Outcome:
    """Write the report of an earlier run again, without training and without its data file.

    On a recording, a record of an older format needs its store for a verdict over time.

    Args:
        folder: The `out` of a run, or the store of any sweep.

    Example:
        >>> import tempfile
        >>> import tempgen_jax as tg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = tg.sweep(tg.AR1(), tg.Linear(lags=4), over={"n": [500]}, seeds=2, store=folder)
        ...     print(tg.studies.rebuild(folder).summary)  # doctest: +ELLIPSIS
        The model's test loss is ...
    """
    folder = Path(folder)
    archive = load(folder) if os.path.lexists(folder / FILE) else bare(folder, grid.NAME)
    analyses = {name: study.analyse for name, study in STUDIES.items()}
    analyses |= {grid.NAME: grid.analyse, comparison.NAME: comparison.analyse}
    if archive.study not in analyses:
        raise tg.StoreError(f"{folder} holds the study {archive.study!r}. Upgrade tempgen_jax.")
    try:
        archive = upgraded(archive, folder, _FROM_STORE.get(archive.study))
        return conclude(archive, analyses[archive.study], folder)
    except (*DAMAGE, tg.SettingsError, tg.DataError) as error:
        if archive.vouched:
            raise
        # Only a study's analysis knows which columns and context its record must have.
        raise damaged(folder, error) from error


def _prepare(
    name: _Path,
    preset: str | None,
    out: _Path | None,
    data: Any,
    columns: Any,
    read: Any,
    ahead: Mapping[str, Any],
    recipe: Any,
) -> tuple[Study, Design, Path]:
    name = os.fspath(name)
    paths = tuple(map(Path, [data] if isinstance(data, str | os.PathLike) else data))
    columns = (columns,) if isinstance(columns, str) else tuple(columns)
    if name.lower().endswith(".toml"):
        if preset is not None or paths or columns or read:
            raise tg.SettingsError(
                f"--preset, --data, --column and --read are for ready-made studies. Put settings "
                f"in {name}."
            )
        study, name = from_file(Path(name)), Path(name).stem
    elif name in STUDIES:
        study = STUDIES[name]
    else:
        hint = _checks.suggest(name, STUDIES)
        raise tg.SettingsError(f"Unknown study {name!r}. {hint} Or give a FILE.toml.")
    preset = study.presets[0] if preset is None else _checks.choice("preset", preset, study.presets)
    if (paths or columns or read) and not study.takes_data:
        raise tg.SettingsError(f"The study {name} reads no data. Leave out --data and --column.")
    ahead = {key: value for key, value in ahead.items() if value is not None}
    for key, value in ahead.items():
        if key not in study.options:
            takers = " and ".join(each.name for each in STUDIES.values() if key in each.options)
            raise tg.SettingsError(f"--{key} is for {takers}, not {name}. Leave it out.")
        ahead[key] = (
            _checks.real(key, value, above=0, at_most=1e9)
            if key == "seconds"
            else _checks.whole(key, value, 1, _MOST_LEADS)
        )
    if ahead.get("horizon") == 1:
        del ahead["horizon"]
    if recipe is not None:
        if not study.takes_recipe:
            takers = ", ".join(key for key, each in STUDIES.items() if each.takes_recipe)
            raise tg.SettingsError(f"--recipe is for {takers}, not {name}. Leave it out.")
        recipe = _checks.choice("recipe", recipe, recipes.RECIPES)
    if out is None:
        words = [name, *(path.stem for path in paths[:1]), *columns]
        words += [_IN_A_FOLDER[key].format(value) for key, value in ahead.items()]
        words += [] if preset == study.presets[0] else [preset]
        out = default_folder(words, study.name)
        out = out.with_name(f"{out.name}-{recipe}") if recipe else out
    folder, request = Path(out), Request(preset, paths, columns, read or {}, **ahead)
    if not study.takes_recipe:
        return study, study.design(request), folder
    chosen = recipes.choose(recipe, from_leader(lambda: recipes.held_in(folder)), folder)
    design = study.design(dataclasses.replace(request, recipe=chosen))
    context = {**design.context, "recipe": chosen.name}
    design = dataclasses.replace(design, context=context, recipe=chosen.name)
    return study, design, folder
