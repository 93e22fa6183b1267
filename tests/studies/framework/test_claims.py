import math
import typing

import pytest

import tempgen_jax as tg
from tempgen_jax.studies._framework import claims
from tempgen_jax.studies._framework.claims import Claim, Judged, above, below, equals, say

CHANGE = {"supported": "{size:.0%} smaller", "contradicted": "{size:.0%} larger"}


def found(low, high, rule=None, withheld=""):
    ours = tg.stats.Estimate((low + high) / 2, low, high, 0.1, 3)
    return Claim("It shrinks.", rule or above()).judge(ours, withheld)


def holding(one):
    cases = set(typing.get_args(claims.Case)) - {"otherwise"}
    return {case for case in cases if say(one, {case: "yes"})}


UP, DOWN, FLAT = found(0.1, 0.3), found(-0.5, -0.3), found(-0.1, 0.3)
IDLE = found(0.1, 0.3, withheld=claims.UNLEARNT)


def test_only_a_claim_by_nobody_is_a_control():
    each = [Claim("", below(), by=by).judge(UP.ours) for by in (None, claims.ASKED, "version 1")]
    assert [(x.control, x.source) for x in each] == [(True, ""), (False, ""), (False, "version 1")]


@pytest.mark.parametrize(
    ("one", "cases"),
    [
        (FLAT, set()),
        (DOWN, {"contradicted"}),
        (found(0.1, 0.3, below(0.5)), {"supported"}),
        (found(-0.9, -0.7, equals(-0.79)), {"supported", "as published"}),
        (found(-1.2, -0.9, equals(-0.79)), {"supported", "beyond published"}),
        (found(0.7, 0.9, equals(0.5, no_effect=1)), {"supported", "short of published"}),
        (found(math.nan, math.nan), {"no interval"}),
        (found(0.1, 0.3, withheld="A cycle."), {"withheld"}),
        (Judged(None, {2: IDLE, 4: IDLE}, False), {"unlearnt", "withheld", "opposed"}),
        (Judged(None, {1: IDLE, 2: FLAT, 4: DOWN}, False), {"opposed", "mixed"}),
        (Judged(FLAT, {2: UP, 4: FLAT}), {"supported at a depth"}),
        (Judged(FLAT, {2: UP, 4: FLAT}, False), {"supported at a depth", "mixed"}),
        (Judged(UP, {2: FLAT, 4: FLAT}, False), {"supported"}),
        (Judged(UP, {2: UP, 4: UP, 8: IDLE}, False), {"supported", "supported at a depth"}),
    ],
)
def test_the_cases_that_hold(one, cases):
    assert holding(one) == cases


def test_the_first_case_that_holds_is_said_and_a_users_text_stays_text():
    wording = {"supported": "No.", "contradicted": "{name}: {effect}, {least} to {most}."}
    said = say(DOWN, wording | {"otherwise": "Unclear."}, CHANGE, name="{ours}")
    assert said == "{ours}: 40% larger, 0.3 to 0.5."


def test_depths_are_grouped_by_their_words_and_then_by_their_side():
    depths = {1: UP, 2: UP, 3: DOWN, 4: found(0.4, 0.6), 5: FLAT, 6: IDLE}
    assert say(Judged(None, depths, False), {"mixed": "{by_depth}"}, CHANGE) == (
        "20% smaller at depth 1, 2 and 50% smaller at depth 4 but 40% larger at depth 3"
    )
