"""The question that any sweep answers, the answer in plain words, and the numbers behind it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tempgen_jax.reporting._cells import BASELINES
from tempgen_jax.reporting._contests import Contests, Winner
from tempgen_jax.reporting._labels import label, short_label
from tempgen_jax.reporting._text import deciding, pair_estimates, show, show_estimate, show_ratio
from tempgen_jax.stats import difference, finished_trials, over_time

_NAMED = 3  # winners that an answer names
_DESCRIBED = 4  # and that the notes describe
_ROUNDING = 1e-4
_RIVALS = {"mean": "predicting the mean", "persistence": "repeating the last value"}
_KINDS = ("better", "not clearly better", "no better")


def question(held: Contests) -> str:
    """Which is best, if there is anything to compare."""
    if any(winner.others for winner in held.winners):
        return "Which setting predicts best?"
    return "Does the model beat the baselines?" if held.winners else "What did the sweep find?"


def about(axes: Sequence[str]) -> str:
    """What the sweep varies."""
    names = [label(axis).partition(" (")[0] for axis in axes]
    return f"A sweep over {_listed(names)}." if names else "A sweep of one setting."


def answer(held: Contests) -> str:
    """Which cell is best, whether clearly, and whether it beats the baselines."""
    if not held.winners:
        return "No finished trial has a test loss, so none can be called the best."
    if len(held.winners) > 1:
        return f"{_of_groups(held)} {_against_baselines(held.winners)}".strip()
    (winner,) = held.winners
    return f"{_of_one(winner, held.part)} {_beside_baselines(winner)}".strip()


def numbers(table: Any, cells: Any, metrics: Sequence[str], held: Contests) -> list[str]:
    """Notes on the sweep's size and its winners. `cells` has a row of estimates for each cell."""
    notes = [f"Trials: {len(table):,}. Cells: {len(cells):,}. Seeds: {table['seed'].nunique():,}."]
    if len(held.winners) > 1:
        notes.append(f"The cells differ in {held.apart}, and are compared only where they do not.")
    for winner in held.winners if len(held.winners) <= _DESCRIBED else ():
        text = _describe(cells.iloc[winner.at], metrics, held.part)
        text = f"At {winner.name}, the {text}" if len(cells) > 1 else f"The {text}"
        if winner.standing:
            closest, count = next(winner.pairs.itertuples()), len(winner.others)
            ratio, gap = pair_estimates(closest)
            times = f"{show_estimate(ratio)} times its loss, " * (ratio.value > 0)
            text += (
                f" Over {over_time.covers(winner.trials)}, {count - len(winner.rivals):,} of "
                f"{count:,} comparable cell{'s are' if count > 1 else ' is'} ruled out on test. "
                f"The best of them ({closest.Index}) has {times}a difference of "
                f"{show_estimate(gap)}."
            )
            if (seeds := winner.standing.needed.seeds) < table["seed"].nunique():
                text += f" That rests on the seeds that all of them finished: {seeds:,}."
        notes.append(text)
    return notes


def _of_one(winner: Winner, part: str) -> str:
    if not winner.others:
        return ""
    text = f'"{winner.name}" is the best on {part}'
    if winner.standing is None:
        why = "no interval over time" if _scope(winner) else "no seed that all finished"
        if len(winner.others) >= over_time.MOST_CELLS:
            why = f"over {over_time.MOST_CELLS:,} settings to rank"
        return f"{text}{_scope(winner)}, but with {why} there is no verdict."
    on_test, rival = " on test" * (part != "test"), [*winner.rivals, winner.pairs.index[0]][0]
    ratio = winner.pairs["ratio"][rival]
    times = f"{show_ratio(1 / ratio)} times the" if 0 < ratio < math.inf else ""
    if not winner.rivals:
        if len(winner.others) > 1:
            margin = times and f', with {times} loss of the next, "{rival}"'
            return f"{text}, and is clearly better{on_test} than every other setting{margin}."
        margin = times and f", with {times} loss"
        return f'{text}, and is clearly better{on_test} than "{rival}"{margin}.'
    if winner.is_ruled_out:
        return f'{text}, but "{rival}" is clearly better{on_test}.'
    # What would decide it is known only for the two with the lowest test losses.
    leads = winner.name in winner.standing.may_be_best[:2]
    parts = [times and f"it has {times} loss", deciding(winner.standing.needed) * leads]
    margin = ", and ".join(filter(None, parts))
    return f'{text}, but is not clearly better{on_test} than "{rival}"{margin and ": "}{margin}.'


def _of_groups(held: Contests) -> str:
    contested = [winner for winner in held.winners if winner.others]
    if not contested:
        return f"The settings differ in {held.apart}, so their losses cannot be compared."
    clear = sum(not winner.rivals for winner in contested)
    names = "; ".join(winner.name for winner in contested)
    verdict = f"which is clearly ahead of the others in {_cases(clear, len(contested))}"
    if not any(winner.standing for winner in contested):
        verdict = "but there is no verdict on its lead"
    return (
        f"The settings differ in {held.apart}, so each group has its own best"
        f"{f' ({names})' * (len(contested) <= _NAMED)}, {verdict}."
    )


def _beside_baselines(winner: Winner) -> str:
    loss, sides = _sides(winner)
    kinds = [(kind, [rival for rival in sides if sides[rival] == kind]) for kind in _KINDS]
    parts = [
        f"{kind} than {(' and ' if kind == _KINDS[0] else ' or ').join(rivals)}"
        for kind, rivals in kinds
        if rivals
    ]
    whose = "Its" if winner.others else "The model's"
    text = f"{whose} test loss{_scope(winner)} is {show(loss)}"
    return f"{text}{', ' * bool(parts)}{' but '.join(parts)}."


def _against_baselines(winners: Sequence[Winner]) -> str:
    sides = pd.DataFrame([_sides(winner)[1] for winner in winners])
    who = "The best" if any(winner.others for winner in winners) else "The model"
    parts = [f"{x} in {_cases((won == _KINDS[0]).sum(), won.count())}" for x, won in sides.items()]
    return f"{who} clearly beats {', and '.join(parts)}{_scope(winners[0])}." if parts else ""


def _scope(winner: Winner) -> str:
    """Seeds share a recording's test period, so a lead over a baseline speaks of it alone."""
    return " in this test period" * over_time.is_recorded(winner.trials)


def _sides(winner: Winner) -> tuple[float, dict[str, str]]:
    """The winner's mean test loss, and which of `_KINDS` it is against each baseline."""
    trials, sides = finished_trials(winner.trials), {}
    for name, words in _RIVALS.items():
        if (column := f"{name}_loss") not in trials or trials[column].isna().all():
            continue
        own, rival = (over_time.by_seed(trials, x).values for x in ("test_loss", column))
        excess = difference(own, rival)  # over seeds: a sweep keeps only a baseline's mean loss
        tie = -_ROUNDING * abs(rival.mean())
        sides[words] = _KINDS[0 if excess.high < tie else 1 if excess.value < tie else 2]
    return float(trials["test_loss"].mean()), sides


def _describe(best: Mapping[str, Any], metrics: Sequence[str], part: str) -> str:
    text = f"mean {part} loss is {show_estimate(best[f'{part}_loss'])}."
    others = ["test_loss"] * (part != "test") + [f"test_{name}" for name in metrics] + ["gap"]
    for name in filter(best.__contains__, others):
        text += f" Its {short_label(name)} is {show_estimate(best[name])}."
    baselines = [
        f"{words} {show(best[name].value)}"
        for name, words in BASELINES.items()
        if name in best and best[name].count
    ]
    return f"{text} Baselines there: {', '.join(baselines)}." if baselines else text


def _cases(count: Any, total: Any) -> str:
    return "every case" if count == total else f"{count:,} of {total:,} case{'s' * bool(total > 1)}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
