"""Building the kernel, choosing a form of it, and doing without."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.models import Kernel, forms_for, initialise, predict
from tempgen_jax.models._native import build, library

needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")


@pytest.fixture(autouse=True)
def defaults(monkeypatch):
    for name in ("TEMPGEN_KERNEL", "CXX", "CXXFLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An installation with no kernel yet."""
    monkeypatch.setattr(library, "HERE", tmp_path)
    return tmp_path


def why_plain():
    """The reason that is given, once it is sure that the plain path is taken."""
    model, x = tg.TCN(depth=1), np.zeros((9, 1), np.float32)
    params = jax.eval_shape(lambda: initialise(jax.random.key(0), model, 1))
    (form,), why = forms_for(model)
    traced = jax.make_jaxpr(lambda params: predict(model, params, x, kernel=Kernel(form)))(params)
    assert form == "jax"
    assert "ffi_call" not in str(traced)
    return why


@needs_compiler
def test_installing_built_the_kernel_and_the_widest_form_runs():
    forms, why = forms_for(tg.TCN())
    assert forms == ("native",), why
    if (info := Path("/proc/cpuinfo")).exists():
        flags = info.read_text().split()
        widest = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else "portable"
        assert why == f"native, {widest}"


@needs_compiler
def test_the_variable_is_read_on_each_call(monkeypatch):
    monkeypatch.setenv("TEMPGEN_KERNEL", "jax")
    assert why_plain() == "jax: TEMPGEN_KERNEL=jax"
    monkeypatch.setenv("TEMPGEN_KERNEL", "portable")
    assert forms_for(tg.TCN()) == (("native",), "native, portable")
    monkeypatch.setenv("TEMPGEN_KERNEL", "jaxx")
    with pytest.raises(tg.TempgenError, match="TEMPGEN_KERNEL"):
        forms_for(tg.TCN())


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("PATH", "", "no C++ compiler was found"),
        ("CXX", "no-such-compiler", "no-such-compiler did not run"),
        pytest.param("CXXFLAGS", "--no-such-option", "c++ failed", marks=needs_compiler),
    ],
)
def test_a_failed_build_leaves_its_cause(folder, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    assert build.build(folder) == list(folder.iterdir()) == [folder / build.FAILURE]
    assert why_plain().startswith(f"jax: the kernel was not built, since {cause}")


def test_a_library_from_another_source_is_not_loaded(folder):
    (folder / "kernel-portable-000000000000.so").touch()
    assert why_plain().startswith("jax: the kernel was not built, since this source")


def test_a_library_for_another_system_is_reported(folder):
    (folder / build.file_name("portable")).write_bytes(b"not a library")
    assert why_plain().startswith("jax: this system cannot load the kernel")


@pytest.mark.slow
@needs_compiler
def test_a_jaxlib_that_refuses_the_interface_is_reported(folder, monkeypatch):
    header = "xla/ffi/api/c_api.h"
    text = Path(jax.ffi.include_dir(), header).read_text()
    (folder / header).parent.mkdir(parents=True)
    (folder / header).write_text(
        text.replace("define XLA_FFI_API_MAJOR ", "define XLA_FFI_API_MAJOR 7")
    )
    monkeypatch.setenv("CXXFLAGS", f"-O0 -I{folder}")
    monkeypatch.setattr(build.platform, "machine", lambda: "other")  # so only one form is built
    monkeypatch.setattr(library, "target", lambda *names: "_".join(("refused", *names)))
    assert build.build(folder) == [folder / build.file_name("portable")]
    assert why_plain().startswith("jax: this jaxlib cannot load it")
    monkeypatch.setenv("TEMPGEN_KERNEL", "avx2")
    assert why_plain() == "jax: TEMPGEN_KERNEL=avx2, but this machine has no such kernel"
