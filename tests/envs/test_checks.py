import pytest

from runner.cli.main import main
from runner.envs.checks import check_env
from runner.envs.goals import Goals
from runner.envs.native import EnvConfig
from runner.extension import native
from tests.envs.test_python_envs import COUNTER


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("env.kwargs.fault=bounds", "FAILED  bounds  observation[1] reaches -1, outside"),
        ("env.kwargs.fault=random", "FAILED  seeds   one seed gives two games, from step 16"),
        ("env.kwargs.fault='nan'", "FAILED  values  in the env tests.envs.toys:Counter-v0"),
        ("env.kwargs.length=99", "FAILED  resets  no episode ends in 30 steps"),
        ("env.kwargs.length=5", "ok      resets  48 episodes, of 5.0 steps and return 15"),
    ],
)
def test_check_env_reports_what_it_finds(capsys, words, line):
    assert main(["check-env", *COUNTER, words, "--steps", "30"]) == line.startswith("FAILED")
    out = capsys.readouterr().out
    assert line in out
    assert out.count("FAILED") == line.count("FAILED")


@pytest.mark.parametrize("name", native.env_names())
def test_every_native_env_passes(name):
    config = EnvConfig(name, 8, {})
    steps = min(2501 if name == "minatar_freeway" else 1200, config.kind().spec.max_steps)
    assert [f for f in check_env(config, 1, steps, native.Pool(1)) if not f.passed] == []


def test_a_native_env_whose_time_limit_was_not_reached_does_not_fail():
    findings = check_env(EnvConfig("minatar_freeway", 8, {}), 1, 30, native.Pool(1))
    (resets,) = (finding for finding in findings if finding.topic == "resets")
    assert resets.passed is None
    assert "the time limit is 10,000" in resets.detail


def test_a_goal_rule_that_disagrees_with_the_envs_rewards_is_found(monkeypatch, capsys):
    monkeypatch.setattr(EnvConfig, "goals", Goals(3, 0, 3, tolerance=1))
    assert main(["check-env", "env=bit_flip", "env.bits=3", "--steps", "30"]) == 1
    assert "FAILED  goals   a step has reward -1 and terminated is False" in capsys.readouterr().out
