import sys

import gymnasium
import pytest

from tests.releases.material import CODE


@pytest.fixture(autouse=True)
def users_project(tmp_path, monkeypatch):
    """Gives one test an empty working folder, and makes the user's modules importable."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(CODE)
    # Other tests write modules of the same names, from today's docs.
    names = [path.stem for path in CODE.glob("*.py")]
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.delitem(gymnasium.registry, "Corridor-v0", raising=False)
    yield
    for name in names:
        sys.modules.pop(name, None)
    gymnasium.registry.pop("Corridor-v0", None)
