"""What a study is: `design` says what to run, and `analyse` reads only what the run saved.

    Request --design--> Design --sweeps, compute--> Archive --analyse--> Analysis --> report

The archive is saved beside the report, which can thus be rebuilt without training or the data.
For a new study, make a folder whose `design.py` has a `STUDY`, and name it in `_catalogue.py`.
It goes in `_papers` if it reproduces a published result.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tempgen_jax.caveats import Caveat
from tempgen_jax.reporting import Finding
from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.recipes import LEARN, Recipe

PresetName = Literal["quick", "paper"]
MAIN = "main"  # the sweep or table of a study that has only one


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for. `preset` is one of the study's own."""

    preset: str
    data: tuple[Path, ...] = ()
    columns: tuple[str, ...] = ()
    read: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # keywords for `tg.read`
    horizon: int | None = None
    recipe: Recipe = LEARN
    season: int | None = None
    seconds: float | None = None

    def flags(self) -> dict[str, str]:
        """As a command spells them, by name. The data's path may change, so it is left out."""
        given = {"preset": self.preset, "column": " ".join(self.columns)}
        given |= {name: getattr(self, name) for name in ("horizon", "season", "seconds")}
        found = {f"--{name}": f"--{name} {x}".removesuffix(".0") for name, x in given.items() if x}
        for key, value in self.read.items():
            flag = f"--{key} " if key in ("preprocess", "id") else f"--read {key}="
            listed = value if isinstance(value, list | tuple) else [value]
            found[flag.rstrip(" =")] = flag + " ".join(map(str, listed))
        return found


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The arguments of one `tg.sweep`."""

    source: Any
    model: Any
    training: Any
    over: Any
    seeds: int | Sequence[int]
    metrics: Any = None
    measures: Any = None


@dataclasses.dataclass(frozen=True)
class Run:
    """Where a study that conducts its own main sweep does so."""

    folder: Path
    store: Path
    progress: bool | None


@dataclasses.dataclass(frozen=True)
class Design:
    """What to run. Making one must be cheap, since a dry run does.

    Attributes:
        sweeps: Any number of sweeps. Each gets its own store, and a table of the same name.
        compute: Work that is no sweep. It gets the sweeps' `Results` and `Checkpoints.keep`,
            through which it does that work so that it resumes, and returns more tables.
        context: Plain JSON values that the analysis needs besides the tables.
        settings: The settings that the study had to choose, for the plan and the report.
        warnings: What to warn of, in the plan and the report.
        details: Gets the `Results` and the main sweep's details, and returns further or changed
            details: tables that the analysis needs, and that are no part of `results.csv`.
        judges_models: The analysis says which models are poor, so the sweeps need not.
        recipe: The name of the request's recipe, which is filled in for a study that takes one.
        to_extend: Gets the arguments that a store was made with, and says how a user gives them.
            Without it they are the study's own, and a user cannot.
        conduct: Runs the main sweep, if later trials depend on earlier ones, and returns its
            `Results` and further details. That of `sweeps` is then only planned.
        flags: `Request.flags`, if a folder holds the run of just one set of them.
    """

    sweeps: Mapping[str, Sweep] = dataclasses.field(default_factory=dict)
    compute: Callable[[Mapping[str, Any], Keep], Mapping[str, pd.DataFrame]] | None = None
    context: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    warnings: Sequence[Caveat] = ()
    details: Callable[[Mapping[str, Any], Mapping[str, Any]], Mapping[str, Any]] | None = None
    judges_models: bool = False
    recipe: str | None = None
    to_extend: Callable[[Any], str] | None = None
    conduct: Callable[[Run], tuple[Any, Mapping[str, Any]]] | None = None
    flags: Mapping[str, str] | None = None


@dataclasses.dataclass(frozen=True)
class Archive:
    """Everything that a run saves for its analysis.

    `details` are the main sweep's curves, errors and cosines, and any that the study adds. A record
    of format 1 has none. It is not `vouched` for if it comes from a record with no checksum.
    """

    study: str
    tables: Mapping[str, Any]
    context: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    warnings: Sequence[Caveat] = ()
    info: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    details: Mapping[str, Any] | None = None
    vouched: bool = True


@dataclasses.dataclass(frozen=True)
class Analysis:
    """The arguments of `tg.report` that a study derives from its archive.

    The first screen has the `title`, which is the question; what it is `about`; the `summary`,
    which is the answer; the first sentence of each warning; and the first figure. `files` names
    what else the run has left in its folder, by a label. With `own_intervals`, none is that of a
    trial's test loss, and the `notes` say what they cover.
    """

    title: str
    summary: str
    findings: Sequence[Finding] = ()
    warnings: Sequence[Caveat] = ()
    figures: Mapping[str, tuple[Any, str]] = dataclasses.field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    opening: Sequence[str] = ()
    notes: Sequence[str] = ()
    about: str = ""
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    own_intervals: bool = False


@dataclasses.dataclass(frozen=True)
class Study:
    """A study. The first preset is the default, and `--data` is refused unless it `takes_data`."""

    name: str
    summary: str
    design: Callable[[Request], Design]
    analyse: Callable[[Archive], Analysis]
    presets: tuple[str, ...] = ("quick", "paper")
    takes_data: bool = False
    options: tuple[str, ...] = ()  # which of "horizon", "season" and "seconds" it takes
    takes_recipe: bool = False
