"""Compiled programs are kept on disk by the user's settings, and never served for other code."""

import os

import pytest
from sweep_tools import run_python

from tempgen_jax.sweeps._machines import cache

SWEEP = """
    import flax.linen as nn, jax, os, tempgen_jax as tg
    from sweep_tools import MODEL, TRAINING, compilations
    tg.use_cpu_cores(2)

    class Scaled(nn.Module):
        receptive_field = 1

        @nn.compact
        def __call__(self, x):  # only long inputs, which no probe has, show the factor
            return nn.Dense(1)(x) * (float(os.environ.get("FACTOR", 1)) if len(x) > 2000 else 1)

    models = {"own": Scaled()} if "FACTOR" in os.environ else {"tcn": MODEL, "ridge": tg.Ridge(2)}
    settings = dict(jax.config.values)
    with compilations() as seen:
        table = tg.sweep(tg.AR1(), None, TRAINING, {"model": models, "n": 200}, 2).table
    assert jax.config.values == settings
    print(len(seen), table["test_loss"].sum())
"""


def sweep(**environment):
    count, loss = run_python(SWEEP, **environment).split()
    return int(count), float(loss)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.mark.slow
def test_a_second_process_compiles_only_what_is_damaged(home):
    count, loss = sweep()
    files = sorted(home.rglob("*.program"))
    assert len(files) == count > 5
    content = bytearray(files[0].read_bytes())
    content[len(content) // 2] ^= 1
    files[0].write_bytes(content)
    assert sweep() == (1, loss)


@pytest.mark.slow
def test_an_edit_that_only_a_real_program_shows_is_compiled(home):
    (_, before), (count, after) = sweep(FACTOR="1"), sweep(FACTOR="3")
    assert after != before and count > 0


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"jax_compilation_cache_dir": "mine"}, "mine/sweeps"),
        ({"jax_compilation_cache_dir": "gs://bucket"}, None),
        ({"jax_enable_compilation_cache": False}, None),
        ({"jax_compilation_cache_max_size": 0}, None),
    ],
)
def test_the_users_settings_of_jax_decide(settings, expected, monkeypatch):
    change(monkeypatch, settings)
    assert (cache.folder() and cache.folder().as_posix()) == expected


def change(monkeypatch, settings):
    values = cache.jax.config.values | settings
    monkeypatch.setattr(type(cache.jax.config), "values", values)


def test_what_was_used_longest_ago_makes_room(tmp_path, monkeypatch):
    change(monkeypatch, {"jax_compilation_cache_max_size": 2500})
    for age, name in enumerate("ab"):
        cache.write(tmp_path, name, bytes(1000))
        os.utime(tmp_path / f"{name}.program", (age, age))
    assert cache.read(tmp_path, "a") == bytes(1000)
    cache.write(tmp_path, "c", bytes(1000))
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c"]
    cache.write(tmp_path / "a.program" / "no folder", "d", 1)  # is no error
