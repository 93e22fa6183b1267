import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public recordings, which are not part of the repository."""
    folder = os.environ.get("TEMPGEN_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set TEMPGEN_TEST_DATA to the folder of real recordings")
    return Path(folder)
