import pytest

import tempgen_jax as tg


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file, and read it."""

    def write_and_read(content, *args, **overrides):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tg.read(path, *args, **overrides)

    return write_and_read
