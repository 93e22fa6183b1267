"""The one check on arrays of numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax._arrays import OVER_TIME, as_numbers

MASKED = np.ma.array([1, 2], mask=[False, True])


@pytest.mark.parametrize(
    "values",
    [
        [1, None],
        MASKED,
        [MASKED],
        pd.Series([True, None], dtype="boolean"),
        pd.DataFrame({"a": pd.array([1], "Int64"), "b": pd.array([None], "Float64")}),
        jnp.array([1, np.nan], jnp.bfloat16),
    ],
)
def test_a_missing_value_of_any_kind_becomes_nan(values):
    found = as_numbers(values, "x", OVER_TIME)
    assert found.dtype == np.float64
    np.testing.assert_array_equal(found.ravel(), [1, np.nan])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.array([1j]), "complex"),
        (np.array([np.complex64(1j), None]), "complex"),
        (["0.5"], "the type <U3"),
        (np.array(["2020-01-01"], "M8[D]"), "datetime64"),
        ([[1, 2], [3]], "same length"),
        ([10**400], "too large"),
        ([], "not be empty"),
        (np.ones((2, 2, 2)), r"\(time,\) or \(time, channels\).*\(2, 2, 2\)"),
    ],
)
def test_a_refusal_names_the_array_the_cause_and_the_fix(values, cause):
    with pytest.raises(tg.SettingsError, match=f"^x must .*{cause}.* Mend it.$"):
        as_numbers(values, "x", OVER_TIME, fix="Mend it.", error=tg.SettingsError)


def test_text_is_parsed_on_request():
    assert as_numbers(["0.5"], "x", parse=True).tolist() == [0.5]


def test_without_a_cast_arrays_keep_their_type_and_may_be_traced():
    assert as_numbers(np.ones(2, np.float32), "x", cast=False).dtype == np.float32
    check = jax.jit(lambda x: as_numbers(x, "x", OVER_TIME, cast=False))
    assert check(jnp.ones(2, jnp.bfloat16)).dtype == jnp.bfloat16
    with pytest.raises(tg.DataError, match="complex"):
        check(jnp.array([1j]))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: tg.certify(x[:, 0], window=1, mixing=tg.AR1()), tg.DataError),
        (lambda x: tg.noise_level(x, jacobians=x), tg.DataError),
        (lambda x: tg.stats.mean(pd.Series(x[:, 0])), tg.DataError),
        (lambda x: tg.dependence(x), tg.DataError),
        (lambda x: tg.AR(x), tg.SettingsError),
        (lambda x: tg.operator_norm(x), tg.SettingsError),
    ],
)
def test_complex_values_are_refused_and_never_cast(call, error):
    with pytest.raises(error, match=r"real numbers.*complex"):
        call(np.full((2, 2), 0.1 + 0.1j))
