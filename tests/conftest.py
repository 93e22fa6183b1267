import os
import shutil
import tempfile
from pathlib import Path

import jaxtyping
import pytest

# Most of the suite's time is compiling. Sweeps on CPU use this level anyway.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")

# The shapes in these modules' annotations are checked on every call. They are the pure inner
# functions: a public one must answer a wrong shape with its own error.
jaxtyping.install_import_hook(
    [
        "tempgen_jax.complexity._ascent",
        "tempgen_jax.complexity._path_norm",
        "tempgen_jax.sweeps._engine.trial",
        "tempgen_jax.training._online.least_squares",
        "tempgen_jax.training._descent.norm_control",
        "tempgen_jax.training._descent.learner",
        "tempgen_jax.training._score",
        "tempgen_jax.training._descent.shuffle",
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


@pytest.fixture(scope="session")
def real_data():
    """The folder of public recordings, which are not part of the repository."""
    folder = os.environ.get("TEMPGEN_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set TEMPGEN_TEST_DATA to the folder of real recordings")
    return Path(folder)
