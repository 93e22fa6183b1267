"""`window` is the receptive field in every bound, against the rows that windows share."""

import jax
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax import bounds

WHITE, N = tg.AR1(rho=0.0), 19_000
TASK = {"window": 15, "horizon": 4}
ROWS = {*range(15), 14 + 4}  # what the first loss reads
APART = 1 + max(k for k in range(99) if ROWS & {row + k for row in ROWS})
FORMS = {
    "finite_class": 10,
    "parameter_counting": 10,
    "vc": 10,
    "rademacher_gap": lambda m: m**-0.5,
}


def test_windows_are_independent_once_they_share_no_row():
    mixing = tg.Mixing.of(WHITE)
    assert mixing.beta([APART - 1, APART], **TASK).tolist() == [1, 0]
    assert tg.blocking(WHITE, N, **TASK).spacing == bounds.online_delay(WHITE, N, **TASK) == APART
    for each in mixing, WHITE, tg.AR([0.0]):
        assert each.gaussian_tau(**TASK) == pytest.approx(APART)


@pytest.mark.parametrize("name", FORMS)
def test_a_closed_form_counts_the_horizon_and_needs_its_window(name):
    form, size = getattr(bounds, name), FORMS[name]
    assert form(size, N, **TASK).value == pytest.approx(form(size, N // APART).value)
    assert form(size, N, mixing=WHITE, **TASK).terms["effective size"] == N // APART
    for given in {"mixing": WHITE}, {"horizon": 4}:
        with pytest.raises(tg.SettingsError, match="needs window="):
            form(size, N, **given)


def test_the_online_bound_refuses_a_delay_at_which_windows_share_a_row():
    losses = np.full(N, 0.1)
    found = bounds.online(losses, mixing=WHITE, delay=APART, **TASK)
    assert found.terms["effective size"] == N // APART
    x = np.random.default_rng(0).normal(size=500)
    run = tg.fit_online(jax.random.key(0), tg.Linear(15), x, delay=APART - 1, horizon=4)
    for given, options in (run, {}), (losses, TASK | {"delay": APART - 1}):
        with pytest.raises(tg.NotCovered, match="already seen"):
            bounds.online(given, mixing=WHITE, **options)
