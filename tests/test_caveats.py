import copy
import json
import pickle
import warnings

import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.caveats import as_caveat, one_per_cause

CAVEAT = tg.Caveat("2 of 6 diverged.", tg.Cause.DIVERGED, count=np.int64(2), code="a figure")


def raised(caveat):
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.warn(caveat, tg.TempgenWarning, stacklevel=1)
    return caught[0].message.caveat


@pytest.mark.parametrize(
    "carry",
    [
        copy.deepcopy,
        raised,
        lambda caveat: pickle.loads(pickle.dumps(caveat)),
        lambda caveat: as_caveat(json.loads(json.dumps(caveat.to_json()))),
    ],
)
def test_a_caveat_keeps_its_text_code_and_figures(carry):
    found = carry(CAVEAT)
    assert found == "2 of 6 diverged." and found.code is tg.Cause.DIVERGED
    assert found.figures == {"count": 2, "code": "a figure"}


@pytest.mark.parametrize("saved", ["Old.", {"code": "later", "message": "Old.", "figures": {}}])
def test_plain_text_and_a_later_code_open_as_unknown(saved):
    assert (as_caveat(saved), as_caveat(saved).code) == ("Old.", tg.Cause.UNKNOWN)


def test_one_cause_gives_one_warning_and_unknown_ones_stay_apart():
    other = tg.Caveat("So did 1 of 3.", tg.Cause.DIVERGED, count=1)
    both, *plain = one_per_cause([CAVEAT, "A.", other, CAVEAT, "B.", "A."])
    assert (both, both.code) == ("2 of 6 diverged. So did 1 of 3.", tg.Cause.DIVERGED)
    assert both.figures == {"each": [CAVEAT.figures, other.figures]}
    assert plain == ["A.", "B."]
