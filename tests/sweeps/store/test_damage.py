"""Damaged manifests, read-only stores, and file systems with no flock."""

import contextlib
import dataclasses
import errno
import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import numpy as np
import pytest
from damage_tools import spoilt
from released import own_modules
from sweep_tools import LINEAR, TRAINING, assert_same

import tempgen_jax as tg
from tempgen_jax.sweeps._store import folder, lock, shards
from tempgen_jax.sweeps._store.manifest import read_manifest

FIXTURES = Path(__file__).parents[2] / "fixtures"
FRESH = (tg.AR1(), LINEAR, TRAINING, {"rho": [0.2, 0.8], "n": [900]})
OLD = (
    tg.AR1(),
    tg.TCN(depth=2, width=4, kernel_size=3, weight_init="he"),
    TRAINING,
    {"rho": [0.2], "n_eff": [100]},
)
posix = pytest.mark.skipif(os.name != "posix", reason="It needs flock and file modes.")


def unnoticed(manifest, path):
    """The changes that are not called damage."""
    path.write_text(json.dumps(manifest))
    read_manifest(path)
    for where, changed in spoilt(manifest):
        path.write_text(json.dumps(changed))
        try:
            read_manifest(path)
        except tg.StoreError as error:
            assert "is damaged. Delete that one file" in str(error), where
        else:
            yield where


@pytest.mark.slow
def test_any_change_to_a_manifest_is_damage_and_the_advice_works(tmp_path):
    table, path = tg.sweep(*FRESH, 2, store=tmp_path).table, tmp_path / "manifest.json"
    text = path.read_text()
    assert list(unnoticed(json.loads(text), path)) == []
    path.write_text(text.replace('"n": 900', '"n": 901'))
    for call in (lambda: tg.load(tmp_path), lambda: tg.sweep(*FRESH, 2, store=tmp_path)):
        with pytest.raises(tg.StoreError, match="Delete that one file"):
            call()
    path.unlink()
    assert tg.plan(*FRESH, 2, store=tmp_path).remaining == 0
    assert_same(tg.sweep(*FRESH, 2, store=tmp_path).table, table)


@pytest.mark.parametrize(
    "name", ["store_format_1", "store_own_module", "run_fair/store", "run_grid/store"]
)
def test_any_changed_key_in_format_1_is_damage(name, tmp_path):
    manifest = json.loads((FIXTURES / name / "manifest.json").read_text())
    missed = set(unnoticed(manifest, tmp_path / "manifest.json"))
    assert missed <= {("missing", "cells", 0, "labels", "arm")}  # a grid need not have one


def test_format_2_without_a_checksum_is_damaged_unless_it_could_have_been_written_so(tmp_path):
    manifest = json.loads((FIXTURES / "store_format_2" / "manifest.json").read_text())
    for how, *path in unnoticed(manifest, tmp_path / "manifest.json"):
        a_subject = path[0] == "code" and (len(path) == 2 or (path[2] == "name" and len(path) > 3))
        optional = path[-1] in ("names", "channels", "units", "name") or "outputs" in path
        assert a_subject or (how == "missing" and optional), (how, path)


@pytest.mark.slow
def test_a_users_module_in_format_1_is_found_again_without_its_manifest(tmp_path):
    store = shutil.copytree(FIXTURES / "store_own_module", tmp_path / "store")
    source, model, training, over = own_modules.arguments("store_own_module")
    training = dataclasses.replace(training, validation_size=None, keep="last")
    saved, arguments = tg.load(store).table, (source, model, training, over)
    (store / "manifest.json").unlink()
    assert_same(tg.sweep(*arguments, 2, store=store).table, saved)
    assert len(list(store.glob("shards/*"))) == 1


def test_a_state_with_any_damage_or_from_an_earlier_version_is_left_out(tmp_path):
    store, arrays = folder.Store(tmp_path), {"0 int32": np.arange(4, dtype=np.uint8)}
    store.save_checkpoint({"trials": np.array(["a-0"])} | arrays)
    np.testing.assert_equal(store.read_checkpoints(), {"a-0": arrays})
    (path,) = tmp_path.glob("states/*")
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for damaged in (*flipped, *(whole[:i] for i in range(len(whole))), shards.as_npz(arrays)):
        path.write_bytes(damaged)
        assert store.read_checkpoints() == {}
    path.with_stem("a-1").write_bytes(whole)  # another trial's
    assert store.read_checkpoints() == {}


def test_all_damaged_shards_give_one_warning(tmp_path):
    store = shutil.copytree(FIXTURES / "store_format_1", tmp_path / "store")
    paths = [store / "shards" / f"{name}.npz" for name in "ab"]
    for path in paths:
        path.write_bytes(b"PK")
    with pytest.warns(tg.TempgenWarning, match="2 shards") as caught:
        tg.load(store)
    (caveat,) = (each.message.args[0] for each in caught)
    assert caveat.code == tg.Cause.DAMAGED_SHARDS
    assert caveat.figures == {"count": 2, "paths": list(map(str, paths))}


@contextlib.contextmanager
def unprivileged():
    """Root may write anywhere, so it becomes nobody."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@posix
@pytest.mark.parametrize(("old", "files"), [(False, 0o444), (True, 0o444), (True, 0o666)])
def test_a_read_only_store_gives_what_it_has(old, files):
    arguments = OLD if old else FRESH
    with tempfile.TemporaryDirectory() as name:  # others may not enter tmp_path
        store = Path(name)
        if old:
            shutil.copytree(FIXTURES / "store_format_1", store, dirs_exist_ok=True)
            (store / "lock").touch()
        else:
            tg.sweep(*arguments, 2, store=store)
        saved = tg.load(store).table
        tg.plan(*arguments, 3, store=store)  # so that nothing is left to import
        before = {path: path.is_file() and path.read_bytes() for path in store.rglob("*")}
        for path in [store, *before]:
            path.chmod(0o555 if path.is_dir() else files)
        with unprivileged():
            with pytest.raises(PermissionError):
                (store / "new").touch()
            results = tg.sweep(*arguments, 2, store=store)
            assert results.weights(0)["params"]
            with pytest.raises(tg.StoreError, match=f"read-only, and lacks {2 - old} of"):
                tg.sweep(*arguments, 3, store=store)
        assert_same(results.table, saved[: 2 if old else 4])
        assert before == {path: path.is_file() and path.read_bytes() for path in store.rglob("*")}


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(lock, "_LEASE_SECONDS", 0.6)


@posix
def test_with_no_flock_a_live_writer_is_refused_and_a_dead_one_is_not_waited_for_ever(
    no_flock, tmp_path
):
    with folder.writing(tmp_path):
        left = (tmp_path / "lease").read_text()
        with pytest.raises(tg.StoreError, match="Another sweep"), folder.writing(tmp_path):
            pass
    assert not (tmp_path / "lease").exists()
    # What a killed run on another host leaves. Its process cannot be asked after.
    assert socket.gethostname() in left
    (tmp_path / "lease").write_text(elsewhere := left.replace(socket.gethostname(), "node17"))
    with folder.writing(tmp_path):
        assert (tmp_path / "lease").read_text() != elsewhere
