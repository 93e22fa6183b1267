"""What every bound on dependent data reports about the mixing."""

from collections.abc import Callable

from tempgen_jax._display import counted
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import Blocking, Mixing, MixingLike

_SLOWER = (2, 5)


def stated(mixing: MixingLike | None) -> Mixing:
    """The user's `mixing`, or the way on for someone who knows none."""
    if mixing is None:
        raise SettingsError(
            "A certificate needs mixing=: a process, such as tg.AR1(rho=0.8), or a tg.Mixing, such "
            "as tg.Mixing.exponential(rate=0.2). If you know no rate, tg.monitor needs none: it "
            "bounds the average risk over the steps seen so far."
        )
    return Mixing.of(mixing)


def blocking_terms(found: Blocking, reach: int) -> dict[str, float]:
    """The numbers of a blocking, for `Bound.terms`."""
    return {
        "windows": found.n,
        "steps from first input to target": reach,
        "spacing": found.spacing,
        "effective size": found.blocks,
        "delta spent on mixing": found.failure,
        "slack": found.slack,
    }


def mixing_assumptions(
    mixing: Mixing, found: Blocking, reach: int, held_out: bool = False
) -> tuple[str, ...]:
    """What a blocking rests on, for `Bound.assumptions`."""
    gaussian = " and Gaussian" if found.route == "gaussian" else ""
    risk = (
        "A step's risk is its expected loss over all paths, not given this one. If the losses "
        "drift while the mixing holds, the bound is on the average over the windows used alone."
        if held_out
        else "The risk is the mean loss on a fresh window from the stationary law, not on the next "
        "steps of this path."
    )
    return (
        f"The process is strictly stationary{gaussian}, and it is {mixing.label} that "
        f"{mixing.description}.",
        f"Each loss lies in [0, 1] and depends on at most "
        f"{counted(reach + 1, 'consecutive step')}.",
        risk,
    )


def if_slower(mixing: Mixing, bound: Callable[[Mixing], float]) -> dict[int, float]:
    """`bound` under slower mixing, or 1 where none would hold, for `Bound.slower`."""
    values = {}
    for factor in _SLOWER:
        try:
            values[factor] = bound(mixing.slower(factor))
        except NotCovered:
            values[factor] = 1.0
    return values
