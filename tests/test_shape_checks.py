import jax.numpy as jnp
import jaxtyping
import pytest

from tempgen_jax.training import select_targets


def test_the_tests_check_shapes_in_annotations():
    with pytest.raises(jaxtyping.TypeCheckError, match="values"):
        select_targets(jnp.zeros((9, 1, 1)), 1, 1)
