import pytest

from tests.wandb_service import serving


@pytest.fixture
def service(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as running:
        yield running
