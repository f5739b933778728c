import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Outside the checkout, where no trial waits for git."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def saved(tmp_path):
    """A sweep that the first release wrote, which was stopped in its third trial of four."""
    return Path(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "saved"))
