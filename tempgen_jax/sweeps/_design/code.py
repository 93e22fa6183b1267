"""Know a user's code by its traced program, with every constant, and not by its text."""

import dataclasses
import functools
import importlib.metadata
from collections.abc import Hashable
from typing import Any

import jax

from tempgen_jax import _checks
from tempgen_jax.sweeps._design import probes
from tempgen_jax.sweeps._design.identity import digest

PROBE_VERSION = 1


class Traced:
    """A probe's program."""

    def __init__(self, what: str, probe: probes.Probe) -> None:
        (function, args), leaves = probe, jax.tree.leaves(probe[1])
        with jax.default_matmul_precision("highest"), _checks.users_code(f"{what} fails", ""):
            text = whole = jax.jit(function).lower(*args).as_text()
            # A text without its unused arguments does not say which of two alike it reads.
            if text.partition("@main")[2].partition("\n")[0].count("%arg") < len(leaves):
                whole = jax.jit(function, keep_unused=True).lower(*args).as_text()
        self.digest, self.whole = digest(text), digest(whole)  # released stores hold the first
        self.multiplies = "dot_general" in text or "convolution" in text
        self.calls_back = "callback" in text

    @property
    def program_key(self) -> Hashable:
        """Equal for two if one compiled program serves both."""
        return self if self.calls_back else self.whole


@dataclasses.dataclass(frozen=True, eq=False)
class Code:
    """A module, a process or a function of the user's, at one place in a grid."""

    what: str  # as a message names it
    subject: str  # which settings and shapes it has there: all that is known without running it
    description: Any
    traced: Traced
    stated: Any = ()  # what else decides its trials, outside any program
    supersedes: str | None = None  # its subject in format 2, whose trials were computed otherwise

    @functools.cached_property
    def digest(self) -> str:
        """What tells it from other code. A callback's code is in no program."""
        return digest([self.traced.digest, self.stated, self.traced.calls_back and self.subject])

    @property
    def name(self) -> Any:
        """What it adds to its trials' names, unless a store knows it by an earlier name."""
        return [self.description, self.digest]

    @property
    def program_key(self) -> Hashable:
        """That of its program."""
        return self.traced.program_key


def tracer() -> str:
    """A digest of all that shapes a program, apart from the user's code."""
    x64 = jax.config.values["jax_enable_x64"]
    return digest([PROBE_VERSION, _versions(), jax.default_backend(), x64])


@functools.cache
def _versions() -> list[str]:
    return [importlib.metadata.version(name) for name in ("jax", "flax", "optax")]
