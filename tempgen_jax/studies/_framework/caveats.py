"""A study's warnings: one for each cause, whether its design, a sweep or its analysis finds it."""

import contextlib
import warnings
from collections.abc import Generator, Mapping, Sequence

from tempgen_jax.caveats import Cause, Caveat, as_caveat, one_per_cause
from tempgen_jax.errors import TempgenWarning

_FAULTS = {
    Cause.DIVERGED: "Training diverged",
    Cause.COLLAPSED: "The model's output has collapsed to a constant",
    Cause.UNDERFITTED: "The model loses to a baseline",
    Cause.OVERFITTED: "The model is overfitted",
    Cause.SHIFTED: "The test period differs from the training period",
    Cause.NOT_LEARNT: "The model learnt nothing",
}
_NO_SKILL = {Cause.UNDERFITTED, Cause.NOT_LEARNT}  # an analysis says these as NO_SKILL


@contextlib.contextmanager
def held_back() -> Generator[None]:
    """Keep the faults of models off the terminal while sweeps run. The outcome has them."""
    caught = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TempgenWarning)
            yield
    finally:
        for one in caught:
            said = one.message
            if not (isinstance(said, TempgenWarning) and said.caveat.code in _FAULTS):
                warnings.warn_explicit(said, one.category, one.filename, one.lineno)


def gathered(said: Mapping[str, Sequence[str]], judged: bool = False) -> list[Caveat]:
    """Each sweep's warnings. Several sweeps share one for each fault.

    Those of poor models are left out if the study has `judged` its models itself.
    """
    faults: dict[Cause, dict[str, Caveat]] = {}
    others = []
    for sweep, texts in said.items():
        for one in one_per_cause(texts):
            if judged and one.code in _FAULTS and one.code is not Cause.DIVERGED:
                continue
            if one.code in _FAULTS and len(said) > 1:
                faults.setdefault(one.code, {})[sweep] = one
            else:
                others.append(one)
    return [*map(_merged, faults.values()), *others]


def overruled(first: Sequence[str], later: Sequence[str]) -> list[Caveat]:
    """`first`, and those of `later` that have another cause."""
    causes = {as_caveat(one).code for one in first} - {Cause.UNKNOWN}
    causes |= _NO_SKILL if Cause.NO_SKILL in causes else set()
    return one_per_cause([*first, *(one for one in later if as_caveat(one).code not in causes)])


def joined(saved: Sequence[Caveat], found: Sequence[Caveat]) -> tuple[Caveat, ...]:
    """A run's warnings and its analysis's, which take the place of any with the same cause."""
    kept = overruled(found, saved)
    own = len(one_per_cause(found))
    faults = [one for one in kept[own:] if one.code in _FAULTS]
    return tuple(dict.fromkeys([*faults, *kept]))


def _merged(said: Mapping[str, Caveat]) -> Caveat:
    """One warning from those of several sweeps on one fault."""
    (sweep, first), *others = said.items()
    if not others:
        return first.reworded(f"{first} This is in the sweep {sweep!r}.", sweep=sweep)
    count, of = (sum(one.figures[key] for one in said.values()) for key in ("count", "of"))
    unit = first.figures["unit"]
    each = " ".join(f"In the sweep {sweep!r}: {one}" for sweep, one in said.items())
    text = f"{_FAULTS[first.code]} in {count:,} of {of:,} {unit}. {each}"
    return Caveat(text, first.code, count=count, of=of, unit=unit, sweeps=list(said))
