import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; a test that asks for it is skipped where there is none."""
    folder = os.environ.get("ANCHORLAB_TEST_DATA")
    if not folder:
        pytest.skip("ANCHORLAB_TEST_DATA is not set")
    return Path(folder)
