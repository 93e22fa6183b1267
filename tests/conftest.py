import importlib.metadata
import os
import shutil
import tempfile
from pathlib import Path

import jaxtyping
import pytest

# The programs are tiny, so they are built to compile quickly, not to run quickly. With XLA_FLAGS
# set, even to nothing, they are built as a user's are.
if "XLA_FLAGS" not in os.environ:
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1"
    if importlib.metadata.version("jaxlib").startswith("0.10."):  # later ones lack this flag
        os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

# The shapes in these modules' annotations are checked on every call. They are the pure inner
# functions: a public one must answer a wrong shape with its own error.
jaxtyping.install_import_hook(
    [
        "tempgen_jax.complexity._ascent",
        "tempgen_jax.complexity._path_norm",
        "tempgen_jax.sweeps._engine.trial",
        "tempgen_jax.training._online.least_squares",
        "tempgen_jax.training._norm_control",
        "tempgen_jax.training._learner",
        "tempgen_jax.training._score",
        "tempgen_jax.training._shuffle",
        "tempgen_jax.training._targets",
    ],
    "shape_checks.checked",
)


def pytest_configure(config):
    """Let the workers, and the interpreters that tests start, share what any of them compiles."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="tempgen-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, pytest.DoctestItem):  # many train, and none can carry a mark
            item.add_marker("slow")


@pytest.fixture
def optimised():
    """For a test that computes for longer than it compiles."""
    import jax  # not at the top, since it reads the environment as it loads

    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public recordings, which are not part of the repository."""
    folder = os.environ.get("TEMPGEN_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set TEMPGEN_TEST_DATA to the folder of real recordings")
    return Path(folder)
