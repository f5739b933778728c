from runner.logging import multirun_progress
from runner.logging.multirun_progress import MultirunProgress


def test_the_time_left_follows_this_launchs_jobs_and_their_finished_shares(monkeypatch, capsys):
    now = [100.0]
    monkeypatch.setattr(multirun_progress.time, "monotonic", lambda: now[0])
    progress = MultirunProgress("plain", total=10, earlier=4)
    progress.begin()
    now[0] += 30
    progress.show(0.5)
    progress.end(4, "seed=5", failed=True)
    # One and a half jobs took 30 s, and four and a half are left.
    expected = "job 4 has failed: seed=5 (5 of 10 jobs, 1 failed, about 1 min 30 s left)\n"
    assert capsys.readouterr().out == expected


def test_a_terminal_gets_one_bar_and_no_lines(capsys):
    progress = MultirunProgress("live", total=2)
    progress.begin()
    for number in range(2):
        progress.end(number, "", failed=False)
    progress.close()
    (line,) = capsys.readouterr().out.splitlines()
    assert line.rstrip().endswith("2 of 2 jobs")
