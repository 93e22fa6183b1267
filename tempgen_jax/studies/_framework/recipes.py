"""How the papers' studies train, and which of the two recipes a folder holds."""

import contextlib
import dataclasses
import shlex
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tempgen_jax.errors import SettingsError
from tempgen_jax.models import TCN
from tempgen_jax.reporting import write_text
from tempgen_jax.training import Training

RecipeName = Literal["learn", "plain"]

_FILE = "recipe.txt"  # written before any trial, so that a killed run keeps its recipe too
_SHARE = 8  # training targets for each validation target
_LEAST_CHECKS = 20

# Every setting is stated, so that no change of a default changes a paper's findings.
NETWORK = TCN(
    depth=4,
    width=32,
    kernel_size=5,
    dilation_base=2,
    bias=False,
    residual=False,
    weight_norm=False,
    dropout=0.0,
    weight_init="he",
)
TRAINING = Training(  # each study adds its epochs or its steps
    batch=1,
    chunk=512,
    optimizer="adam",
    learning_rate=1e-3,
    weight_decay=0.0,
    schedule="constant",
    clip_norm=None,
    loss="squared",
    horizon=1,
    test_size=100_000,
    validation_size=None,
    checks=None,
    keep="last",
    check_start=False,
)


class Recipe(NamedTuple):
    """How a study starts its networks, and which of their weights it keeps."""

    name: str
    words: str

    @property
    def validates(self) -> bool:
        """Whether trials need validation targets."""
        return self.name == "learn"

    def model(self, model: Any) -> Any:
        """`model` with this recipe's start."""
        return dataclasses.replace(model, weight_init="identity") if self.validates else model

    def training(self, training: Any) -> Any:
        """`training` with this recipe's choice of weights. It is checked after every epoch."""
        if not self.validates:
            return training
        checks = max(training.epochs or 0, _LEAST_CHECKS)
        return dataclasses.replace(training, keep="best", checks=checks)

    def validation(self, n: int) -> dict[str, int]:
        """The setting, if any, that gives `n` training targets their validation targets."""
        return {"validation_size": -(-n // _SHARE)} if self.validates else {}

    def describe(self, size: str = "its training targets") -> str:
        """The line among a report's settings."""
        rule = f" Every trial validates on further targets, an eighth as many as {size}."
        return f"{self.name}: {self.words}.{rule * self.validates}"


LEARN = Recipe("learn", "the identity start, and the weights with the lowest validation loss")
PLAIN = Recipe("plain", "He's random start, and the last weights")
RECIPES = {recipe.name: recipe for recipe in (LEARN, PLAIN)}


def held_in(folder: Path) -> str | None:
    """The recipe of the run in `folder`, if it has one. Runs from before recipes are plain."""
    with contextlib.suppress(OSError, ValueError):
        if (name := (folder / _FILE).read_text("ascii").strip()) in RECIPES:
            return name
    return PLAIN.name if any(folder.glob("store*/*")) or any(folder.glob("record.json")) else None


def choose(named: str | None, held: str | None, folder: Path) -> Recipe:
    """The recipe for a run in `folder`, which must not hold a run with the other one."""
    name = named or LEARN.name
    if held and held != name:
        raise SettingsError(
            f"{folder} holds a run with the recipe {held}, and this one has the recipe {name}. To "
            f"extend that run, pass --recipe {held} --out {shlex.quote(str(folder))}. For a new "
            "one, give another --out."
        )
    return RECIPES[name]


def mark(folder: Path, name: str) -> None:
    """Record that the run in `folder` has this recipe."""
    write_text(folder / _FILE, f"{name}\n")
