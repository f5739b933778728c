import json
from pathlib import Path

import pytest

from runner.bench import multirun
from runner.cli.main import main


@pytest.mark.long
def test_the_target_comes_from_the_jobs_own_seconds(bench, monkeypatch, tmp_path):
    work = []

    def in_this_process(*words):
        assert main(words[2:]) == 0
        for file in Path(words[-1].partition("=")[2]).glob("*/summary.json"):
            work.extend(map(json.loads(file.read_text()).get, ("train_seconds", "eval_seconds")))
        return 6.0

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(multirun, "SEEDS", 2)
    monkeypatch.setattr(multirun, "usable_cores", lambda: 2)
    monkeypatch.setattr(multirun, "python_seconds", in_this_process)
    monkeypatch.setattr(multirun, "first_job_seconds", lambda seeds: 2.5)
    result, text = bench("multirun")
    (turn,) = result["multirun"]["turns"]
    assert len(work) == 2 * turn["jobs"] == 4
    assert turn["over_target"] == pytest.approx(6 / (1.3 * sum(work) / 2 + 5))
    assert "the first of 500 jobs starts after 2.50 s" in text
