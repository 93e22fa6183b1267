"""A user's code is known by its program, or under other versions by training a trial again."""

import contextlib
import dataclasses
import functools
import shutil
import types
import warnings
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
from tempgen_jax.sweeps import _recognise
from tempgen_jax.sweeps._design import code, finder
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


def begin(folder, source=None, model=LINEAR, over=N, metrics=None, same=False, **training):
    """What a sweep does to a store before it trains. Returns its cells' names."""
    training = dataclasses.replace(TRAINING, **{"learning_rate": 1e-3} | training)
    experiment, store = (
        resolve(source or tg.AR1(), model, training, over, 1, metrics),
        Store(folder),
    )
    found = recognise(experiment, store, same)
    experiment = experiment.known_as({key: each.get("name") for key, each in found.items()})
    store.begin(manifest_of(experiment, found))
    return [cell.identity for cell in experiment.cells]


def swept(folder, model=LINEAR, over=N, source=None, seeds=1, metrics=None, **settings):
    """The table of a sweep into `folder`."""
    same_code = settings.pop("same_code", False)
    training = dataclasses.replace(TRAINING, **{"learning_rate": 1e-3} | settings)
    with warnings.catch_warnings(action="ignore", category=tg.TempgenWarning):
        return tg.sweep(
            *(source or tg.AR1(), model, training, over, seeds),
            store=folder,
            metrics=metrics,
            same_code=same_code,
        ).table


@pytest.fixture
def upgrade(monkeypatch):
    """A context with other library versions, under which every program has another text."""

    @contextlib.contextmanager
    def upgraded():
        trace = code.Traced.__init__

        def otherwise(self, *args):
            trace(self, *args)
            self.digest += " later"

        with monkeypatch.context() as patch:
            patch.setattr(code, "_versions", lambda: ["later"])
            patch.setattr(code.Traced, "__init__", otherwise)
            yield

    return upgraded


@pytest.fixture
def retrained(monkeypatch):
    """The steps of each trial that a store trains again."""
    steps, run = [], _recognise.run_alone
    monkeypatch.setattr(
        _recognise, "run_alone", lambda job: steps.append(job.trials[0].cell.steps) or run(job)
    )
    return steps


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
def test_an_edit_to_a_module_is_refused_by_name(edit, tmp_path):
    first = begin(tmp_path, model=EDITS[edit](3))
    with pytest.raises(tg.StoreError, match="The model Net has other code"):
        begin(tmp_path, model=EDITS[edit](4))
    assert begin(tmp_path, model=EDITS[edit](3)) == first


def test_a_threshold_that_no_value_reaches_is_seen(tmp_path):
    begin(tmp_path, model=net(body="h.clip(-1e6, 1e6)"))
    with pytest.raises(tg.StoreError, match="other code"):
        begin(tmp_path, model=net(body="h.clip(-1e7, 1e7)"))


@pytest.mark.slow
def test_a_rewording_that_changes_the_program_needs_the_users_word_once(tmp_path):
    first = begin(tmp_path, model=net(body="2 * nn.relu(h)"))
    helper = "def twice(z):  # a comment\n    return 2 * z\n"
    assert begin(tmp_path, model=net(helper, "twice(nn.relu(h))")) == first
    reworded = net(body="nn.relu(h) * 6 / 3")
    with pytest.raises(tg.StoreError, match=r"program differs.*same_code=True"):
        begin(tmp_path, model=reworded)
    assert begin(tmp_path, model=reworded, same=True) == first
    assert begin(tmp_path, model=reworded) == first
    assert begin(tmp_path, model=net(body="2 * nn.relu(h)")) == first


def test_a_clip_that_is_taken_away_is_an_edit(tmp_path):
    begin(tmp_path, optimizer=lambda rate: optax.chain(optax.clip(2.0), optax.sgd(rate)))
    with pytest.raises(tg.StoreError, match="optimizer '<lambda>' has other code"):
        begin(tmp_path, optimizer=lambda rate: optax.sgd(rate))


@pytest.mark.slow
def test_under_other_versions_a_trial_that_can_show_the_edit_decides(tmp_path, upgrade, retrained):
    def sweep(drop, steps=(20, 100, 120)):
        return swept(tmp_path, over=N | {"steps": steps}, optimizer=late_drop(drop))

    first, manifest = sweep(40), (tmp_path / "manifest.json").read_bytes()
    with upgrade():
        with pytest.raises(tg.StoreError, match=r"other code.*trained again"):
            sweep(90, [20, 100])
        assert retrained == [100] and (tmp_path / "manifest.json").read_bytes() == manifest
        with pytest.raises(tg.StoreError, match=r"no stored trial of 200 steps.*same_code=True"):
            sweep(150, [200])
        assert_same(sweep(40), first)
        assert_same(sweep(40), first)
        assert retrained == [100, 120]
        with pytest.raises(tg.StoreError, match="program differs"):
            sweep(150)
    assert_same(sweep(40), first)
    assert retrained == [100, 120]


@pytest.mark.slow
def test_a_short_trial_vouches_for_no_longer_one(tmp_path, upgrade):
    def sweep(drop, steps):
        return swept(tmp_path, over=N | {"steps": steps}, optimizer=late_drop(drop))

    first = sweep(40, [20, 100])
    with upgrade():
        assert_same(sweep(90, [20]), first[:1])  # which ends before either drop
        with pytest.raises(tg.StoreError, match="trained again"):
            sweep(90, [100])
    assert_same(sweep(40, [20, 100]), first)


@pytest.mark.slow
def test_under_other_versions_a_trial_outside_the_grid_can_decide(tmp_path, upgrade, retrained):
    swept(tmp_path, net(body="3 * h"), {"n": [300, 900], "rho": 0.2, "receptive_field": 2})
    later = {"n": 600, "rho": 0.5, "receptive_field": 3}
    with upgrade():
        with pytest.raises(tg.StoreError, match=r"Net has other code.*trained again"):
            begin(tmp_path, model=net(body="4 * h"), over=later)
        begin(tmp_path, model=net(body="3 * h"), over=later)
    assert retrained == [10, 10]  # two epochs of 300 targets, in runs of 64


@pytest.mark.slow
def test_under_other_versions_an_edited_metric_is_seen(tmp_path, upgrade):
    swept(tmp_path, metrics={"m": lambda p, t: abs(p - t) < 0.3})
    with upgrade(), pytest.raises(tg.StoreError, match=r"metric 'm' has other code.*train_m"):
        swept(tmp_path, metrics={"m": lambda p, t: abs(p - t) < 0.4})


def test_with_no_trial_to_compare_it_refuses(tmp_path, upgrade):
    first = begin(tmp_path, model=net())
    with upgrade():
        with pytest.raises(tg.StoreError, match=r"no stored trial.*same_code=True"):
            begin(tmp_path, model=net())
        assert begin(tmp_path, model=net(), same=True) == first


@pytest.mark.slow
def test_a_callbacks_code_is_always_checked_by_training(tmp_path):
    def metrics(power):
        def outside(p, t):
            like = jax.ShapeDtypeStruct(p.shape, p.dtype)
            return jax.pure_callback(lambda x: x**power, like, p - t, vmap_method="expand_dims")

        return {"m": outside}

    first = swept(tmp_path, metrics=metrics(2))
    assert_same(swept(tmp_path, metrics=metrics(2)), first)
    with pytest.raises(tg.StoreError, match="trained again"):
        swept(tmp_path, metrics=metrics(4))


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": optax.contrib.schedule_free_sgd},
        {"optimizer": lambda rate: optax.MultiSteps(optax.sgd(rate), 8), "weight_decay": 0.1},
    ],
)
def test_a_format_2_trial_that_broke_a_rule_of_optax_is_not_served(settings, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(finder, "_special_rules", lambda *_: [])
        first = begin(tmp_path, **settings)
    manifest = Store(tmp_path).manifest
    manifest["code"] = {key: x | {"outputs": {}} for key, x in manifest["code"].items()}
    Store(tmp_path).begin(manifest)
    with pytest.raises(tg.StoreError, match="now follows optax's rule"):
        begin(tmp_path, same=True, **settings)
    (tmp_path / "manifest.json").unlink()
    assert begin(tmp_path, **settings) != first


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
def test_an_edit_to_any_other_code_is_refused_by_name(name, make, tmp_path):
    first = begin(tmp_path, **make(3))
    with pytest.raises(tg.StoreError, match=f"The {name} has other code"):
        begin(tmp_path, **make(4))
    assert begin(tmp_path, **make(3)) == first


@pytest.mark.slow
def test_a_mask_on_weight_decay_is_an_edit(tmp_path):
    model = tg.Linear(lags=4, bias=True, weight_init="he")
    begin(tmp_path, model=model, optimizer=lambda rate: decaying(rate, True))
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
def test_format_1_is_checked_once_by_its_hash_and_by_training_again(tmp_path, monkeypatch):
    store = shutil.copytree(FIXTURES / "store_own_module", tmp_path / "store")
    source, model, training, over = own_modules.arguments("store_own_module")
    training = dataclasses.replace(training, validation_size=None, keep="last")
    text = Path(own_modules.__file__).read_text().replace("hidden", "h")
    exec(text, reworded := {"__name__": __name__})
    with pytest.raises(tg.StoreError, match="other code"):  # nothing vouches for it yet
        tg.plan(source, reworded["Gated"](), training, over, 2, store=store)
    with monkeypatch.context() as patch, pytest.raises(tg.StoreError, match="Gated has other"):
        patch.setattr(nn, "sigmoid", nn.tanh)  # an edit that no hash of the source sees
        tg.plan(source, model, training, over, 2, store=store)

    saved = tg.load(store).table
    assert_same(tg.sweep(source, model, training, over, 2, store=store).table, saved)
    assert tg.plan(source, reworded["Gated"](), training, over, 2, store=store).remaining == 0


@pytest.mark.slow
def test_a_later_setting_cannot_slip_into_a_format_1_store(tmp_path):
    store = shutil.copytree(FIXTURES / "store_own_module", tmp_path / "store")
    source, model, training, over = own_modules.arguments("store_own_module")
    training = dataclasses.replace(training, validation_size=None, keep="last")
    with pytest.raises(tg.StoreError, match="checks = 5, not the None"):
        tg.plan(source, model, dataclasses.replace(training, checks=5), over, 2, store=store)
    tg.sweep(source, model, training, over | {"keep": ["last"], "rho": [0.2]}, 2, store=store)
    assert tg.load(store).table["keep"].tolist() == ["last"] * 4


@pytest.mark.slow
def test_the_format_2_fixture_opens_whole_and_is_recognised(tmp_path, upgrade, retrained):
    store = shutil.copytree(FIXTURES / "store_format_2", tmp_path / "store")
    loaded = tg.load(store)
    for name in ("table", "curves", "errors"):
        saved = pd.read_csv(FIXTURES / f"store_format_2_{name}.csv")
        pd.testing.assert_frame_equal(getattr(loaded, name)[saved.columns], saved, rtol=1e-12)
    (source, model, training, over), metrics = own_code.arguments()
    arguments = source, model, dataclasses.replace(training, check_start=False), over
    assert tg.plan(*arguments, seeds=3, store=store, metrics=metrics).remaining == 1
    if code._versions() == ["0.10.2", "0.12.8", "0.2.9"]:  # which wrote it
        assert not retrained, "A probe's program has changed, so raise PROBE_VERSION."
    retrained.clear()
    with upgrade():
        assert tg.plan(*arguments, seeds=3, store=store, metrics=metrics).remaining == 1
    assert retrained == [56]


@pytest.mark.slow
def test_a_built_in_model_within_a_module_must_start_as_it_did(tmp_path, upgrade):
    def model(start=""):
        return net("import tempgen_jax as tg", f"tg.MLP(lags=1, depth=1, width=2{start})(h)")

    first = swept(tmp_path / "new", model(', weight_init="he"'))
    with upgrade():
        with pytest.raises(tg.StoreError, match=r'trained again.*weight_init="he"'):
            swept(tmp_path / "new", model())
        assert_same(swept(tmp_path / "new", model(', weight_init="he"')), first)

    store = shutil.copytree(FIXTURES / "store_nested_tcn", tmp_path / "old")
    source, nested, training, over = own_modules.arguments("store_nested_tcn")
    training = dataclasses.replace(training, validation_size=None, keep="last")
    with pytest.raises(tg.StoreError, match="weight_init"):
        tg.plan(source, nested, training, over, 2, store=store)
    nested = nested.clone(inner=nested.inner.clone(weight_init="he"))
    assert tg.plan(source, nested, training, over, 2, store=store).remaining == 0


def test_a_process_that_multiplies_matrices_has_a_new_name_on_an_accelerator(monkeypatch):
    class Mixed(tg.Process):
        def sample(self, key, length):
            return jax.random.normal(key, (length, 2)) @ jnp.full((2, 1), 0.999)

    def names():
        return [resolve(p, LINEAR, TRAINING, N, 1).cells[0].identity for p in (Mixed(), walk(1.0))]

    here = names()
    monkeypatch.setattr(finder.jax, "default_backend", lambda: "gpu")
    assert [a == b for a, b in zip(here, names(), strict=True)] == [False, True]
