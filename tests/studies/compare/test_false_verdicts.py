"""How often `compare` tells two draws of one process apart. Run this file for all 48 runs."""

import jax
import pytest

import tempgen_jax as tg
from tempgen_jax.reporting import details_of
from tempgen_jax.stats import over_time
from tempgen_jax.studies._compare import design
from tempgen_jax.studies._compare.pairs import pairs
from tempgen_jax.studies._framework.checkpoints import unkept
from tempgen_jax.studies._framework.study import MAIN

SWITCHING = tg.Switching(rho=0.5, rate=0.001)


def differences(first, second, run, rows=20_000):
    """The findings of one run that claim a difference: in either measure, and in either arm."""
    keys = jax.random.split(jax.random.key(run))
    series = {
        label: tg.Series(process.sample(key, rows))
        for label, process, key in zip("ab", (first, second), keys, strict=True)
    }
    made = design.design(series, "quick", design.PRESETS["quick"], tg.Ridge(2))
    results = tg.sweep(**vars(made.sweeps[MAIN]), keep_weights=False)
    table = over_time.with_cosines(made.compute({MAIN: results}, unkept)[MAIN], details_of(results))
    found = pairs(table, made.context["series"], made.context["n_eff"])
    findings = [finding for pair in found for finding in (pair.equal, pair.matched)]
    return [finding.claim for finding in findings if finding.direction != "inconclusive"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")
def test_a_switching_noise_level_is_no_difference_but_another_rho_is():
    # At a rate of 10%, three or more of 8 has a chance of 4%. At 44% it has one of 77%.
    assert sum(bool(differences(SWITCHING, SWITCHING, run)) for run in range(8)) <= 2
    found = differences(tg.AR1(0.5), tg.AR1(0.7), 0)  # the best losses are 0.75 and 0.51
    assert "At equal N, a has a larger test loss than b." in found


if __name__ == "__main__":
    for name, two in {
        "one switching process": (SWITCHING, SWITCHING),
        "switching, rho 0.5 and 0.95": (SWITCHING, tg.Switching(rho=0.95, rate=0.001)),
    }.items():
        print(f"{name}: {sum(bool(differences(*two, run)) for run in range(48))} of 48", flush=True)
