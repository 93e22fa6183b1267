"""`tempgen certify` and `tempgen plan`: certificates from a file of losses, for any framework."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import tempgen_jax as tg
from tempgen_jax.cli._reading import print_remarks, read_options

_REFUTED = 3  # 1 is a failure, and 2 a mistake


@Parameter(name="*")
@dataclasses.dataclass(frozen=True, kw_only=True)
class _Setting:
    """What both commands need to know.

    Args:
        window: The receptive field: the number of past steps that one prediction reads. Required.
        horizon: How many steps ahead the target lies.
        rho: Assume a Gaussian AR(1) whose |rho| is at most this.
        ar: Assume a Gaussian AR(q) with these coefficients, the first for lag 1.
        exponential: C0 c0. Assume beta(k) <= C0 exp(-c0 k).
        polynomial: C p. Assume beta(k) <= C k^-p.
        independent: Assume independent values.
        estimate_from: Fit the mixing to the series in this file. The result is no certificate.
        estimate_column: Its column.
        delta: The probability that the bound fails.
        route: auto, gaussian, blocking or anchors.
        trained: Where the training data lie: before the hold-out, around it, or elsewhere.
    """

    window: int | None = None
    horizon: int = 1
    rho: float | None = None
    ar: Annotated[list[float] | None, Parameter(consume_multiple=1)] = None
    exponential: tuple[float, float] | None = None
    polynomial: tuple[float, float] | None = None
    independent: bool = False
    estimate_from: Path | None = None
    estimate_column: str | None = None
    delta: float = 0.05
    route: str = "auto"
    trained: str = "before"

    def keywords(self) -> dict[str, Any]:
        mixing = self._mixing()  # first, since without one the way on is another command
        if self.window is None:
            raise tg.SettingsError(
                "Give --window, the number of past steps that a prediction reads."
            )
        names = ("window", "horizon", "delta", "route", "trained")
        return {name: getattr(self, name) for name in names} | {"mixing": mixing}

    def _mixing(self) -> "tg.Mixing":
        makers = {
            "rho": lambda rho: tg.Mixing.of(tg.AR1(rho=rho), assumed=True),
            "ar": lambda coefficients: tg.Mixing.of(tg.AR(coefficients), assumed=True),
            "exponential": lambda pair: tg.Mixing.exponential(scale=pair[0], rate=pair[1]),
            "polynomial": lambda pair: tg.Mixing.polynomial(scale=pair[0], power=pair[1]),
            "independent": lambda _: tg.Mixing.independent(),
            "estimate_from": lambda file: tg.Mixing.estimate(tg.read(file, self.estimate_column)),
        }
        given = [
            n for n in makers if getattr(self, n) is not None and getattr(self, n) is not False
        ]
        if len(given) != 1:
            monitor = (
                " If you know no rate, `tempgen monitor` needs none: it bounds the average risk "
                "over the steps seen so far."
            )
            raise tg.SettingsError(
                "Give one mixing assumption: --rho RHO, --ar A1 A2 ..., --exponential C0 c0, "
                "--polynomial C p, --independent or --estimate-from FILE." + monitor * (not given)
            )
        return makers[given[0]](getattr(self, given[0]))


_NO_FLAGS = _Setting()


def certify(
    file: Path,
    /,
    *,
    setting: _Setting = _NO_FLAGS,
    column: str | None = None,
    trivial_column: str | None = None,
    method: str = "betting",
    gap: int = 0,
    id: list[str] | None = None,
    read: list[str] | None = None,
    json: bool = False,
) -> int:
    """Bound a forecaster's average risk, from a file of its held-out losses.

    If the losses rise, or refute the mixing assumption, the first line says so, nothing is
    certified, and the exit status is 3.

    Args:
        file: Consecutive held-out losses in [0, 1], oldest first.
        column: The column of losses.
        trivial_column: A trivial predictor's losses, to test whether the model beats it.
        method: betting, bernstein, kl or hoeffding.
        gap: The buffer, in rows, already left between the training data and the first loss's
            target.
        id: The column that tells records apart. Their losses are averaged at each time, or over
            each record if they do not overlap in time. May be repeated.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        json: Print one JSON object.
    """
    keywords, options = setting.keywords(), read_options(read, id=id)
    losses = tg.read(file, column, **options)
    print_remarks(losses)
    trivial = None if trivial_column is None else tg.read(file, trivial_column, **options)
    keywords |= {"method": method, "gap": gap, "trivial": trivial}
    found = tg.certify(losses, **keywords)
    facts = dataclasses.asdict(found) | {
        name: getattr(found, name) for name in ("certified", "vacuous", "beats_trivial")
    }
    print(dumps(facts, indent=2, allow_nan=False) if json else found)
    return 0 if found.refuted is None else _REFUTED


def plan(*, width: float, setting: _Setting = _NO_FLAGS, risk: float | None = None) -> None:
    """Say how many held-out points a certificate of a given width needs.

    This sizes a hold-out. For the plan of a sweep, use `tempgen run --dry-run`.

    Args:
        width: The certificate less the held-out loss.
        risk: A guess at the loss. Without it, the answer holds for any loss.
    """
    keywords = setting.keywords()
    needed = tg.points_needed(width, risk=risk, **keywords)
    print(
        f"{needed:,} held-out losses bring the kl bound within {width:g} of their mean, at delta "
        f"{setting.delta:g} and with {keywords['mixing'].label} mixing.\nIf their last quarter is "
        "worse, its mean counts.\nThe default method, betting, needs fewer if the losses vary "
        "little."
    )
