import math

import pytest

import tempgen_jax as tg

S, C, U = "supported", "contradicted", "inconclusive"


def interval(low, high):
    return tg.stats.Estimate((low + high) / 2, low, high, 0.1, 10)


@pytest.mark.parametrize(
    ("low", "high", "direction", "size"),
    [
        (0.7, 0.8, S, S),
        (0.8, 0.9, S, C),
        (0.1, 0.2, S, C),
        (-0.1, 0.2, U, C),
        (0.0, 0.76, U, U),
        (-0.3, -0.1, C, C),
        (-math.inf, math.inf, U, U),
        (math.nan, math.nan, U, U),
    ],
)
def test_verdicts_follow_the_interval(low, high, direction, size):
    finding = tg.studies.Finding("", interval(low, high), published=0.76)
    mirrored = tg.studies.Finding("", interval(1 - high, 1 - low), published=1 - 0.76, no_effect=1)
    assert (finding.direction, finding.size) == (direction, size)
    assert (mirrored.direction, mirrored.size) == (direction, size)


def test_a_direction_alone_has_no_size():
    above, below = (tg.studies.Finding("", interval(1, 2), expected=e) for e in ("above", "below"))
    assert (above.direction, below.direction, above.size) == (S, C, None)


def test_a_reason_withholds_both_verdicts():
    finding = tg.studies.Finding("", interval(0.7, 0.8), published=0.76, withheld="A cycle.")
    assert finding.result == (
        "Ours 0.75 (0.7 to 0.8), published 0.76: direction inconclusive, size inconclusive. "
        "A cycle."
    )


@pytest.mark.parametrize("claim", [{}, {"expected": "up"}, {"published": math.nan}])
def test_a_claim_must_say_something(claim):
    with pytest.raises(tg.SettingsError):
        tg.studies.Finding("", interval(1, 2), **claim)
