"""A user's code is known by what it computes: an edit is refused, and a rewording is not."""

import dataclasses
import functools
import json
import shutil
import types
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from released import own_code, own_modules
from sweep_tools import LINEAR, TRAINING, assert_same

import tempgen_jax as tg
from tempgen_jax.sweeps._design import code
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._recognise import recognise
from tempgen_jax.sweeps._store.folder import Store
from tempgen_jax.sweeps._store.manifest import manifest_of

FIXTURES = Path(__file__).parents[2] / "fixtures"
N = {"n": 300}
NET = """
class Net(nn.Module):
    receptive_field: int = 1
    act: object = {field}

    @nn.compact
    def __call__(self, x, train=False):
        h = nn.Dense(3{options})(x)
        return nn.Dense(1)({body})
"""


def net(prelude="", body="h", field="None", options=""):
    """A module as a notebook would define it."""
    scope = {"nn": nn, "jax": jax, "jnp": jnp, "np": np, "functools": functools}
    scope |= {"dataclasses": dataclasses, "types": types, "__name__": __name__}
    exec(prelude + NET.format(body=body, field=field, options=options), scope)
    return scope["Net"]()


def begin(folder, source=None, model=LINEAR, over=N, metrics=None, **training):
    """What a sweep does to a store before it trains. Returns its cells' names."""
    training = dataclasses.replace(TRAINING, **{"learning_rate": 1e-3} | training)
    experiment, store = (
        resolve(source or tg.AR1(), model, training, over, 1, metrics),
        Store(folder),
    )
    found = recognise(experiment, store)
    experiment = experiment.known_as({key: each.get("name") for key, each in found.items()})
    store.begin(manifest_of(experiment, found))
    return [cell.identity for cell in experiment.cells]


def another_version(monkeypatch):
    """So that the probe's outputs alone decide."""
    monkeypatch.setattr(code, "_versions", lambda: ["later"])


EDITS = {
    "tuple": lambda v: net(f"G = (1, {v})", "G[1] * h"),
    "dict": lambda v: net(f"G = dict(a={v})", "G['a'] * h"),
    "array": lambda v: net(f"G = np.array([1, 1, {v}], 'float32')", "G * h"),
    "behind a module": lambda v: net(f"m = types.SimpleNamespace(f=lambda h: {v} * h)", "m.f(h)"),
    "library function": lambda v: net(f"ACT = [nn.relu, nn.tanh][{v} > 3]", "ACT(h)"),
    "jitted partial": lambda v: net(
        field=f"staticmethod(jax.jit(functools.partial(jnp.multiply, {v}.)))", body="self.act(h)"
    ),
    "default argument": lambda v: net(f"G = {v}\ndef f(h, g=G): return g * h", "f(h)"),
    "initialiser": lambda v: net(options=f", bias_init=nn.initializers.constant({v} / 10)"),
    "dropout": lambda v: net(body=f"nn.Dropout({v} / 10)(h, not train)"),
    "gradient": lambda v: net(body=f"h + {v} * (h - jax.lax.stop_gradient(h))"),
    "large values": lambda v: net(body=f"h.clip(-5 * {v}, 5 * {v})"),
}


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_a_module_is_refused_by_name(edit, tmp_path, monkeypatch):
    first = begin(tmp_path, model=EDITS[edit](3))
    another_version(monkeypatch)
    with pytest.raises(tg.StoreError, match="The model Net has other code"):
        begin(tmp_path, model=EDITS[edit](4))
    assert begin(tmp_path, model=EDITS[edit](3)) == first


def test_a_threshold_that_the_probe_never_reaches_is_seen(tmp_path):
    begin(tmp_path, model=net(body="h.clip(-1e6, 1e6)"))
    with pytest.raises(tg.StoreError, match="other code"):
        begin(tmp_path, model=net(body="h.clip(-1e7, 1e7)"))


@pytest.mark.slow
def test_a_rewording_and_a_new_version_rename_nothing(tmp_path, monkeypatch):
    first = begin(tmp_path, model=net(body="2 * nn.relu(h)"))
    helper = "def twice(z):  # a comment\n    return z + z\n"
    assert begin(tmp_path, model=net(helper, "twice(jnp.maximum(h, 0))")) == first
    another_version(monkeypatch)
    assert begin(tmp_path, model=net(body="nn.relu(h) * 6 / 3")) == first


@pytest.mark.slow
def test_an_edit_is_refused_though_it_comes_with_new_values(tmp_path):
    begin(tmp_path, model=net(body="3 * h"), over=N | {"receptive_field": 2})
    with pytest.raises(tg.StoreError, match="other code"):
        begin(tmp_path, model=net(body="4 * h"), over=N | {"receptive_field": 3})


def walk(gain):
    class Noise(tg.Process):
        level: float = 1.0

        def sample(self, key, length):
            return gain * self.level * jax.random.normal(key, (length,))

    return Noise()


def decaying(rate, biases):
    return optax.adamw(
        rate, weight_decay=0.05, mask=lambda p: jax.tree.map(lambda x: x.ndim > 1 - biases, p)
    )


def late_drop(step):
    return optax.sgd(optax.piecewise_constant_schedule(0.1, {step: 0.1}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("loss '<lambda>'", lambda v: {"loss": lambda p, t: optax.huber_loss(p, t, delta=v)}),
        ("optimizer '<lambda>'", lambda v: {"optimizer": lambda rate: optax.sgd(rate, v / 10)}),
        ("optimizer 'transformation'", lambda v: {"optimizer": late_drop(10**v // 2)}),
        ("schedule '<lambda>'", lambda v: {"schedule": lambda at: 1 - at**v}),
        ("metric 'm'", lambda v: {"metrics": {"m": lambda p, t: abs(p - t) < v / 10}}),
        ("source Noise", lambda v: {"source": walk(v)}),
    ],
)
def test_an_edit_to_any_other_code_is_refused_by_name(name, make, tmp_path, monkeypatch):
    first = begin(tmp_path, **make(3))
    another_version(monkeypatch)
    with pytest.raises(tg.StoreError, match=f"The {name} has other code"):
        begin(tmp_path, **make(4))
    assert begin(tmp_path, **make(3)) == first


@pytest.mark.slow
def test_a_mask_on_weight_decay_is_an_edit(tmp_path, monkeypatch):
    model = tg.Linear(lags=4, bias=True)
    begin(tmp_path, model=model, optimizer=lambda rate: decaying(rate, True))
    another_version(monkeypatch)
    with pytest.raises(tg.StoreError, match="optimizer '<lambda>' has other code"):
        begin(tmp_path, model=model, optimizer=lambda rate: decaying(rate, False))


@pytest.mark.slow
def test_an_edit_is_refused_though_it_comes_with_a_new_horizon_or_model(tmp_path):
    def sweep(label, horizon, power=1, momentum=0.5):
        over = N | {"horizon": horizon, "model": {label: LINEAR}}
        metrics = {"m": lambda p, t: abs(p - t) ** power}
        begin(tmp_path, over=over, metrics=metrics, optimizer=lambda r: optax.sgd(r, momentum))

    sweep("a", 1)
    with pytest.raises(tg.StoreError, match="metric 'm' has other code"):
        sweep("a", 2, power=3)
    with pytest.raises(tg.StoreError, match="optimizer '<lambda>' has other code"):
        sweep("b", 1, momentum=0.7)
    sweep("b", 2)


GAIN = {"of the noise": 1.0}


def step(level, noise):
    return (level / 2 + GAIN["of the noise"] * noise,) * 2


class Scanned(tg.Process):
    start: float = 0

    def sample(self, key, length):
        return jax.lax.scan(step, self.start, jax.random.normal(key, (length,)))[1]


@pytest.mark.slow
def test_an_edit_is_seen_behind_the_traces_that_jax_keeps(monkeypatch):
    before = tg.sweep(Scanned(), tg.Naive(), TRAINING, N | {"start": [0, 0.0]}, 1)
    monkeypatch.setitem(GAIN, "of the noise", 3.0)
    after = tg.sweep(Scanned(), tg.Naive(), TRAINING, N, 1)
    assert after.table["test_loss"].item() == pytest.approx(9 * before.table["test_loss"].item())


def test_namesakes_are_told_apart_even_across_grids(tmp_path):
    one, two = (lambda p, t: abs(p - t)), (lambda p, t: (p - t) ** 4)
    names = begin(tmp_path, over=[N | {"loss": [one]}, N | {"loss": [two, one]}])
    assert len(set(names)) == len(names) == 2
    with pytest.raises(tg.SettingsError, match="different code in two grids"):
        begin(tmp_path, over=[N | {"loss": {"a": one}}, N | {"loss": {"a": two}}])


@pytest.mark.slow
def test_an_edited_global_gives_a_new_result_within_one_run():
    model = net("G = {'gain': 0.0}", "G['gain'] * h")
    with pytest.warns(tg.TempgenWarning, match="collapsed"):
        before = (results := tg.sweep(tg.AR1(rho=0.9), model, TRAINING, N, 1)).table
    type(model).__call__.__wrapped__.__globals__["G"]["gain"] = 1.0
    after = tg.sweep(tg.AR1(rho=0.9), model, TRAINING, N, 1).table
    assert before["output_spread"][0] < 1e-6 < 0.01 < after["output_spread"][0]
    assert before["trial"][0] != after["trial"][0]
    with pytest.raises(tg.SettingsError, match="code has changed since this trial ran"):
        results.forecasts(0)


@pytest.mark.slow
def test_format_1_is_checked_once_by_its_hash_and_by_scoring_again(tmp_path, monkeypatch):
    store = shutil.copytree(FIXTURES / "store_own_module", tmp_path / "store")
    source, model, training, over = own_modules.arguments("store_own_module")
    text = Path(own_modules.__file__).read_text().replace("hidden", "h")
    exec(text, reworded := {"__name__": __name__})
    with pytest.raises(tg.StoreError, match="other code"):  # nothing vouches for it yet
        tg.plan(source, reworded["Gated"](), training, over, 2, store=store)
    with monkeypatch.context() as patch, pytest.raises(tg.StoreError, match="Gated has other"):
        patch.setattr(nn, "sigmoid", nn.tanh)  # an edit that no hash of the source sees
        tg.plan(source, model, training, over, 2, store=store)

    saved = tg.load(store).table
    assert_same(tg.sweep(source, model, training, over, 2, store=store).table, saved)
    assert json.loads((store / "manifest.json").read_text())["format"] == 2
    assert tg.plan(source, reworded["Gated"](), training, over, 2, store=store).remaining == 0


@pytest.mark.slow
def test_a_later_setting_cannot_slip_into_a_format_1_store(tmp_path):
    store = shutil.copytree(FIXTURES / "store_own_module", tmp_path / "store")
    source, model, training, over = own_modules.arguments("store_own_module")
    with pytest.raises(tg.StoreError, match="checks = 5, not the None"):
        tg.plan(source, model, dataclasses.replace(training, checks=5), over, 2, store=store)
    tg.sweep(source, model, training, over | {"keep": ["last"], "rho": [0.2]}, 2, store=store)
    assert tg.load(store).table["keep"].tolist() == ["last"] * 4


@pytest.mark.slow
def test_the_format_2_fixture_opens_whole_and_is_recognised(tmp_path):
    store = shutil.copytree(FIXTURES / "store_format_2", tmp_path / "store")
    loaded = tg.load(store)
    for name in ("table", "curves", "errors"):
        saved = pd.read_csv(FIXTURES / f"store_format_2_{name}.csv")
        pd.testing.assert_frame_equal(getattr(loaded, name)[saved.columns], saved, rtol=1e-12)
    arguments, metrics = own_code.arguments()
    assert tg.plan(*arguments, seeds=3, store=store, metrics=metrics).remaining == 1
