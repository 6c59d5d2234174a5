"""Set-up for all of the tests."""

import os

import pytest

from places import use_package

use_package()
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A sanitized library cannot be loaded into an ordinary interpreter."""
    for item in items:
        if item.path.name.startswith("test_python_"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
