"""With a clock that the test moves, and trials that take four of its seconds."""

from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from runner.notices import Notices
from runner.search import schedule as module
from runner.search.databases import Sqlite
from runner.search.definition import read_definition
from runner.search.sampling import Sampler
from runner.search.schedule import Schedule
from runner.search.study import Study
from runner.search.trials import Outcome


@contextmanager
def opened(folder, name, **settings):
    definition = read_definition(folder / "definition.json")
    definition = replace(definition, settings=replace(definition.settings, **settings))
    with closing(Study(Sqlite(folder / name), definition, must_exist=False)) as study:
        yield definition, study, Sampler(definition.space, definition.settings, 1)


@pytest.fixture
def play(saved, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def run(**settings):
        now[0], notices = 0.0, Notices(aloud=False)
        with opened(saved, "new.db", **settings) as (definition, study, sampler):
            schedule = Schedule(definition, study, sampler, 1, 0.0, notices)
            while trial := schedule.take():
                now[0] += 4
                outcome = Outcome("finished", None, -trial.number, 1.0)
                study.update(
                    replace(trial, outcome=outcome, wall_seconds=4, ended_at=schedule.clock())
                )
            assert schedule.is_over()
            return study, now[0], notices.notes

    return run


def test_the_finalists_fit_in_the_timeout_and_a_resume_counts_the_time_spent(play):
    study, seconds, _ = play(trials=None, timeout=80, finalists=2, seeds=3)
    assert 72 <= seconds <= 80
    assert [run.finalist for run in study.reruns] == [0, 1] * 3
    fresh = {run.seed for run in study.reruns}
    assert len(fresh) == 3
    assert not fresh & {trial.seed for trial in study.trials}

    assert play(trials=None, timeout=80, finalists=2, seeds=3)[1] == 0
    longer, seconds, _ = play(trials=None, timeout=100, finalists=2, seeds=3)
    assert 20 <= seconds <= 28
    assert len(longer.reruns) == 6  # the finalists are the same, so none runs again


def test_a_short_timeout_gives_every_finalist_fewer_seeds_and_says_so(play):
    study, seconds, said = play(trials=None, timeout=48, finalists=2, seeds=10)
    assert seconds == 48
    assert [run.finalist for run in study.reruns] == [0, 1] * 3
    assert said == ["sweep.timeout leaves the finalists 3 seeds, not 10"]
