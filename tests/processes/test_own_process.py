"""A user's subclass of `tg.Process`."""

import dataclasses
import functools
import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.processes import check_process, is_ours, path

KEY = jax.random.key(0)
normal = jax.random.normal


class Moving(tg.Process):
    theta: float = 0.5
    lag: int = 2
    gain: int = 3
    mix: np.ndarray = np.ones(2)
    name: str = "plain"
    centred: bool = True
    link: object = jnp.tanh

    def sample(self, key, length):
        noise = normal(key, (length + self.lag, 2)) @ self.mix
        return self.gain * self.link(noise[self.lag :] + self.theta * noise[: -self.lag])


def made(sample=lambda key, n: normal(key, (n,)), predictor=None, **members):
    members["sample"] = lambda self, key, length: sample(key, length)
    if predictor:
        members["best_predictor"] = lambda self, x, horizon=1: predictor(x)
    return type("Mine", (tg.Process,), members)()


@pytest.mark.parametrize(
    "decorate",
    [
        lambda cls: cls,
        dataclasses.dataclass,
        dataclasses.dataclass(frozen=True),
        dataclasses.dataclass(slots=True),
    ],
)
def test_any_decorator_or_none(decorate):
    @decorate
    class Noise(tg.Process):
        size: float
        width: int = 2

        def sample(self, key, length):
            return self.size * normal(key, (length, self.width))

    one, other = Noise(2), dataclasses.replace(Noise(2), size=3.5)
    assert (one.channels, one == Noise(2), one == other) == (2, True, False)
    assert len({one, other, Noise(2)}) == 2
    stacked = jax.tree.map(lambda *sizes: np.array(sizes), one, other)
    paths = jax.vmap(lambda process: path(process, KEY, 5))(stacked)
    np.testing.assert_allclose(paths, np.multiply.outer([2, 3.5], normal(KEY, (5, 2))), rtol=1e-6)


def test_numbers_are_traced_unless_they_shape_an_array():
    traces = []
    run = jax.jit(lambda process: traces.append(0) or path(process, KEY, 5))
    for process in Moving(), Moving(theta=1), Moving(gain=7, mix=np.array([1.0, -2.0])):
        np.testing.assert_allclose(run(process)[:, 0], process.sample(KEY, 5), rtol=1e-5)
    assert len(traces) == 1
    for change in {"lag": 3}, {"name": "other"}, {"centred": False}, {"link": jnp.sin}:
        assert jax.tree.structure(Moving(**change)) != jax.tree.structure(Moving())
    assert pickle.loads(pickle.dumps(Moving(link=abs))) == Moving(link=abs)


def test_whether_an_int_is_traced_may_depend_on_another():
    class Either(tg.Process):
        mode: int
        k: int = 4

        def sample(self, key, length):
            return normal(key, (length, self.k if self.mode else 1)) * self.k

    assert [jax.tree.leaves(Either(mode)) for mode in (0, 1, 0)] == [[4], [], [4]]


def test_derived_values_inherited_fields_and_nested_processes():
    class Base(tg.Process):
        inner: tg.Process = tg.AR1(0.25)

    @dataclasses.dataclass
    class Scaled(Base):
        variance: float = 4.0

        def __post_init__(self):
            self.size = math.sqrt(self.variance)

        @functools.cached_property
        def tau(self):
            return self.inner.tau

        def sample(self, key, length):
            return self.size * self.inner.sample(key, length)

    process = Scaled(tg.AR1(0.5), 9.0)
    assert process.tau == 3
    assert jax.tree.structure(process) == jax.tree.structure(Scaled())
    found = jax.jit(lambda process: path(process, KEY, 5))(process)
    np.testing.assert_allclose(found, 3 * tg.AR1(0.5).sample(KEY, 5), rtol=1e-5)


def test_a_subclass_of_one_of_ours_is_the_users():
    class Shifted(tg.AR1):
        shift: float = 1.0

    assert sorted(jax.tree.leaves(Shifted(0.2))) == [0.2, 1.0]
    assert [is_ours(p) for p in (tg.AR1(), tg.GARCH(), Shifted())] == [True, True, False]


def test_fields_may_take_the_names_of_optional_members():
    class Named(tg.Process):
        tau: float
        beta: float
        order: int
        channels: int
        last: float

        def sample(self, key, length):
            return normal(key, (length, self.channels))

    process = Named(2.0, 0.9, 3, 4, 0.0)
    assert (process.tau, process.order, process.channels) == (2, 3, 4)
    assert jax.tree.leaves(process) == [0.9, 0.0, 2.0]
    with pytest.raises(tg.SettingsError, match="Named does not say how fast"):
        tg.Mixing.of(process)


def test_nothing_is_invented():
    process = Moving()
    assert process.tau is process.envelope is process.best_predictor(np.ones((3, 1))) is None
    for call in (
        lambda: tg.certify(np.zeros(100), window=1, mixing=process),
        lambda: tg.blocking(tg.GARCH(), 1000),
        lambda: tg.paper_delay(tg.Switching(), 1000),
    ):
        with pytest.raises(tg.SettingsError, match="does not say how fast it mixes"):
            call()
    with pytest.raises(tg.SettingsError, match="no method sample"):
        tg.Process()


def test_an_envelope_or_beta_alone_is_a_mixing_rate():
    assert tg.Mixing.of(made(envelope=(2, 0.5))).beta(4) == pytest.approx(2 * math.exp(-2))
    assert tg.Mixing.of(made(envelope=(1, math.inf))).beta(1) == 0
    assert tg.Mixing.of(made(beta=lambda self, k: 1 / k**2)).beta(4) == 1 / 16


def _scanned(key, n):
    return jax.lax.scan(lambda x, k: (0.9 * x + normal(k),) * 2, 0.0, jax.random.split(key, n))[1]


def _lagged(x):
    return jnp.roll(x, 2, axis=0)


@pytest.mark.parametrize(
    "process",
    [
        made(),
        made(_scanned, lambda x: 0.9 * x, tau=19),
        made(lambda key, n: jax.random.bernoulli(key, 0.5, (n, 3)), _lagged, order=3),
    ],
)
def test_sound_processes_pass(process):
    check_process(process)
    assert path(process, KEY, 4).dtype == np.float32


@pytest.mark.slow
@pytest.mark.parametrize(
    ("process", "message"),
    [
        (made(lambda key, n: np.cumsum(np.asarray(normal(key, (n,))))), "must be able to trace"),
        (made(lambda key, n: normal(key, (2, n))), r"returned shape \(2, 300\)"),
        (made(lambda key, n: (normal(key, (n,)), 0)), "returned a tuple"),
        (made(lambda key, n: jnp.log(normal(key, (n,)))), "NaN or infinity"),
        (made(lambda key, n: normal(KEY, (n,))), "ignores its key"),
        (made(lambda key, n: normal(key, (2, n)).T), "does not begin with"),
        (made(lambda key, n: (x := normal(key, (n,))) - x.mean()), "does not begin with"),
        (made(lambda key, n: normal(key, (n,)).at[n // 2 :].mul(2)), "does not begin with"),
        (made(predictor=lambda x: x[:, 0]), "best_predictor returned shape"),
        (made(predictor=lambda x: x.missing), "best_predictor failed"),
        (made(predictor=lambda x: jnp.roll(x, -1, axis=0)), "reads the future"),
        (made(predictor=_lagged, order=2), "further back"),
        (made(predictor=jnp.log), "best_predictor gave NaN"),
        (made(tau=-1), "Mine.tau must be"),
        (made(envelope=0.5), "Mine.envelope must be"),
    ],
)
def test_unsound_processes_are_refused(process, message):
    with pytest.raises(tg.SettingsError, match=message):
        check_process(process)


def test_the_check_sees_an_edited_global():
    size = [1.0]
    process = made(lambda key, n: size[0] * normal(key, (n,)))
    check_process(process)
    size[0] = 0.0
    with pytest.raises(tg.SettingsError, match="ignores its key"):
        check_process(process)
