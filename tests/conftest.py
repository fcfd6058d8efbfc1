import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from detectors.cli.main import main

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def cache_apart(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANCHORLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; a test that asks for it is skipped where there is none."""
    folder = os.environ.get("ANCHORLAB_TEST_DATA")
    if not folder:
        pytest.skip("ANCHORLAB_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def call(monkeypatch, tmp_path, capsys):
    """Runs a command in this process, which is quicker, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["anchorlab", *map(str, arguments)])
        main()
        return capsys.readouterr()

    return call
