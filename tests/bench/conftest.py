import json

import pytest

from runner.cli.main import main


@pytest.fixture(autouse=True)
def brief_timings(monkeypatch):
    monkeypatch.setattr("runner.bench.peak._TRIES", 1)
    monkeypatch.setattr("runner.bench.measure._ENV_SECONDS", 1e-6)


@pytest.fixture
def bench(tmp_path, capsys):
    """Runs one section of `bench`, and returns its JSON and what it printed."""

    def run(section, repeats=1):
        path = tmp_path / "bench.json"
        options = ["--threads", "1", "--repeats", str(repeats), "--json", str(path)]
        assert main(["bench", "--only", section, *options]) == 0
        return json.loads(path.read_text()), capsys.readouterr().out

    return run
