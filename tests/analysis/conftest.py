import json

import pytest

from runner.cli.main import main


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report(tmp_path):
    def run(suffix, *paths):
        assert main(["report", *map(str, paths), "-o", f"out.{suffix}", "--force"]) == 0
        text = (tmp_path / f"out.{suffix}").read_bytes().decode()
        return json.loads(text) if suffix == "json" else text

    return run
