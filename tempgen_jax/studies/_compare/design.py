"""What `compare` trains: one model and step count, at equal N and at matched N_eff."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import show
from tempgen_jax.studies._compare.facts import length, measure, sampling
from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.recordings import (
    EQUAL_N,
    FEWEST,
    MATCHED,
    SHARE,
    baseline_cosines,
    has_room,
    is_typical,
    preprocessed_by,
    round_down,
)
from tempgen_jax.studies._framework.study import MAIN, Design, Sweep

_LEAST_N_EFF = 50  # below it, a period cannot show its own N_eff


@dataclasses.dataclass(frozen=True)
class Preset:
    """The size of a comparison. `n_eff` and `depth` are lowered to what the series allow."""

    depth: int
    width: int
    steps: int
    seeds: int
    n_eff: int = 2000


PRESETS = {"quick": Preset(3, 16, 1000, 12), "paper": Preset(6, 32, 2000, 20)}


def design(series: Mapping[str, Any], name: str, preset: Preset, model: Any = None) -> Design:
    """Both arms, as large as the series allow. Those too short to match run at equal N only."""
    model, splits = _choose(series, preset, model)
    # One step count and one context for every arm, so that only the rows differ.
    training = tg.Training(steps=preset.steps, context=model.receptive_field)
    facts = [measure(label, one, splits[label]) for label, one in series.items()]
    n_eff = _match(facts, preset)
    matched = [one for one in facts if n_eff and not one["too_short"]]
    # One series keeps its size in both arms, so that matching only adds rows to the others.
    n = min((round(n_eff * one["tau"]) for one in matched), default=2 * preset.n_eff)
    # Half of the training targets, at most, also leaves room for the validation targets.
    n = min(n, *(int(SHARE * one["targets"]) for one in facts))
    over: list[dict[str, Any]] = [{"arm": EQUAL_N, "source": dict(series), "n": n}]
    if matched:
        sources = {one["label"]: series[one["label"]] for one in matched}
        over.append({"arm": MATCHED, "source": sources, "n_eff": n_eff})

    settings: dict[str, Any] = {"preset": name}
    for number, (label, one) in enumerate(series.items(), 1):
        steps = preprocessed_by(one)
        settings[f"series {number}"] = (
            f"{label}: {len(one.values):,} rows{f' of {one.origin}' * bool(one.origin)}. "
            f"{' '.join(one.notes)}{steps} The last {one.test_fraction:.0%} is for testing."
        )
    settings |= {
        "sizes": f"N {n:,} when equal; "
        + (f"N_eff {show(n_eff)} when matched" if matched else "no matched arm")
        + f"; at most {SHARE:.0%} of the training targets, with tau from the training rows",
        "model": _name(model),
        "context": f"{model.receptive_field:,} rows before every target; the forecast is one row "
        "ahead",
        "training": f"Adam at {training.learning_rate}, {preset.steps:,} steps of "
        f"{training.chunk} targets for every series in both arms, with early stopping on the last "
        "targets of the training rows",
        "seeds": preset.seeds,
    }
    first = next(iter(series.values()))
    return Design(
        {MAIN: Sweep(first, model, training, over, preset.seeds)},
        compute=functools.partial(_verify, splits),
        context={"series": facts, "n_eff": n_eff, "context": model.receptive_field},
        settings=settings,
        warnings=_warnings(series, facts),
        details=functools.partial(baseline_cosines, lambda row: splits[row.source]),
    )


def _name(model: Any) -> str:
    if isinstance(model, tg.TCN):
        return f"TCN of depth {model.depth}, width {model.width}, kernel {model.kernel_size}"
    return type(model).__name__


def _choose(series: Mapping[str, Any], preset: Preset, model: Any) -> tuple[Any, dict[str, Any]]:
    """The deepest model whose window leaves every series enough targets."""
    tcns = [
        tg.TCN(depth=depth, width=preset.width, kernel_size=5)
        for depth in range(preset.depth, 0, -1)
    ]
    if model is not None and not hasattr(model, "receptive_field"):
        raise tg.SettingsError("model must be a model, such as tg.TCN(depth=2) or tg.Linear().")
    held = {label: _split(label, one, 1).n_train for label, one in series.items()}
    models, short = tcns if model is None else [model], []
    for candidate in models:
        splits = {k: _split(k, one, candidate.receptive_field) for k, one in series.items()}
        short = [label for label, split in splits.items() if not has_room(split)]
        typical = all(is_typical(splits[label], held[label]) for label in series)
        if not short and (typical or candidate is models[-1]):
            return candidate, splits
    one, field = series[short[0]], models[-1].receptive_field
    share = min(one.test_fraction, SHARE * (1 - one.test_fraction))
    rows = math.ceil((FEWEST + field) / share / 100) * 100
    raise tg.DataError(
        f"{short[0]} is too short to compare, or has too many gaps: it needs about {rows:,} rows "
        f"with few missing, and has {len(one.prepared().values):,}. Record more, or bridge short "
        "gaps with --preprocess fill:ROWS."
    )


def _split(label: str, series: Any, context: int) -> Any:
    try:
        return tg.split(series, context)
    except tg.DataError as error:
        raise tg.DataError(f"{label}: {error}") from None


def _match(facts: list[dict[str, Any]], preset: Preset) -> float:
    """The N_eff to match, or 0 if no two series can. Each fact gains `too_short`, a sentence."""
    shortest = min(one["tau"] for one in facts)
    least = max(_LEAST_N_EFF, FEWEST / shortest)
    held = []
    for one in facts:
        own = SHARE * one["targets"] / one["tau"]
        one["too_short"] = ""
        if own >= least:
            held.append(own)
            continue
        rows = math.ceil(one["rows"] * least / own / 100) * 100
        one["too_short"] = (
            f"{one['label']} is too short to match. A training period holds an N_eff of "
            f"{show(own)}, and matching needs {show(least)}. That would take about "
            f"{length(rows, one)}, where it has {one['rows']:,} rows."
        )
        if "drift" in one["reasons"]:
            one["too_short"] += " If its level never settles, no length is enough."
    if len(held) < 2:
        return 0.0
    return round_down(min(*held, max(preset.n_eff, 2 * least)))


def _warnings(series: Mapping[str, Any], facts: list[dict[str, Any]]) -> list[Caveat]:
    found = [
        said.reworded(f"{label}: {said}", series=label)
        for label, one in series.items()
        for said in one.warnings
    ]
    found += [
        Caveat(one["too_short"], Cause.TOO_SHORT_TO_MATCH, series=one["label"], rows=one["rows"])
        for one in facts
        if one["too_short"]
    ]
    if unreliable := {one["label"]: one for one in facts if not one["reliable"]}:
        why = [
            f"{label}: " * (len(unreliable) > 1) + " ".join(one["doubts"])
            for label, one in unreliable.items()
        ]
        text = f"The N_eff of {' and '.join(unreliable)} is unreliable. {' '.join(why)}"
        reasons = {label: one["reasons"] for label, one in unreliable.items()}
        found.append(Caveat(text, Cause.UNRELIABLE_N_EFF, reasons=reasons))
    rates = [one["rate"] or 0.0 for one in facts]
    if not math.isclose(min(rates), max(rates), rel_tol=1e-6):
        listed = "; ".join(f"{one['label']}: {sampling(one)}" for one in facts)
        text = (
            "The sampling rates differ or are unknown. So the context and the forecast may span "
            f"different times ({listed}). Bring them to one with --preprocess resample:HZ."
        )
        hertz = {one["label"]: one["rate"] for one in facts}
        found.append(Caveat(text, Cause.UNEQUAL_RATES, rates=hertz))
    return found


def _verify(splits: Mapping[str, Any], results: Mapping[str, Any], keep: Keep) -> dict[str, Any]:
    """The trials, with the N_eff that each one's own training period holds."""
    table = results[MAIN].table

    def achieved(row: Any) -> float:
        own = splits[row.source].as_series("train", row.train_start, row.train_stop)
        try:
            return row.n / tg.dependence(own).tau
        except tg.DataError:  # constant values
            return math.nan

    found = [keep(row.trial, functools.partial(achieved, row)) for row in table.itertuples()]
    return {MAIN: table.assign(achieved_n_eff=np.array(found))}
