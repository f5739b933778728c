import re

import pytest

from runner.logging.console import PlainSink, duration, short
from tests.storage.folders import SMALL


def test_plain_lines_have_no_escape_codes(train, capsys):
    train(*SMALL, "total_steps=1280", "log.console=auto")
    text = capsys.readouterr().out
    assert "\x1b" not in text
    assert len(re.findall(r"% +step .* steps/s .* left +return .* entropy", text)) == 10


def test_a_plain_line_shows_an_envs_own_keys_that_end_in_length(capsys):
    record = {"step": 10, "seconds": 1, "steps_per_second": 10, "episode_length": 7}
    record |= {"episode_path_length": 3, "curriculum_length": 2, "curriculum_length_stage": 0}
    PlainSink(10, (0, 0)).log(record)
    assert capsys.readouterr().out.partition("left")[2].split() == [
        "path_length",
        "3",
        "length",
        "2",
    ]


def test_the_live_view_shows_progress_diagnostics_and_where_the_time_goes(train, capsys):
    train(*SMALL, "total_steps=1280", "log.console=live")
    text = capsys.readouterr().out
    for shown in (
        "1.28k of 1.28k steps",
        "steps/s",
        "left",
        "return",
        "value loss",
        "clip fraction",
    ):
        assert shown in text
    assert re.search(r"collect +\d+%", text)


def test_a_quiet_run_prints_nothing(train, capsys):
    train(*SMALL, "total_steps=1")
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0"), (999, "999"), (1500, "1.50k"), (999_999, "1.00M"), (25e7, "250M")]
)
def test_counts_are_shortened(count, text):
    assert short(count) == text


def test_durations_take_a_fitting_unit():
    texts = [duration(seconds) for seconds in (0.5, 42.2, 150, 7500)]
    assert texts == ["0.50 s", "42 s", "2 min 30 s", "2 h 5 min"]
