"""The built-in envs that are Python classes behave as the C++ ones do."""

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import runner
from runner.cli.main import main
from runner.config.compose import compose_tree
from runner.config.saved import outside_code
from runner.envs.classes.config import class_of, default_config
from runner.envs.examples import CLASSES

each_example = pytest.mark.parametrize("name", CLASSES)


@each_example
def test_the_yaml_has_the_defaults_of_the_class(name):
    keys = compose_tree([f"env={name}", "recipe=none"])["env"]
    assert default_config(name, class_of(CLASSES[name])).parameters.items() <= keys.items()


@each_example
@pytest.mark.filterwarnings("ignore:.*(infinity|unconventional shape|symmetric and normalized)")
def test_the_gymnasium_id_passes_gymnasiums_checker(name):
    env = gymnasium.make(f"runner.gym:runner/{name}-v0", render_mode="rgb_array", compile=False)
    check_env(env.unwrapped)
    assert len({*env.unwrapped.render()[::2, ::2].ravel().tolist()}) > 3


@each_example
def test_the_help_and_the_advice_for_a_typo_name_it(name, capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert name in capsys.readouterr().out
    with pytest.raises(runner.RunnerError, match=f"Did you mean '{name}'"):
        runner.make_vec(name[:-1])


def test_a_run_evaluates_and_resumes_without_permission_to_import(train):
    small = "env.compile=false env.num_envs=2 env.max_steps=5 algo.horizon=8 algo.minibatch_size=16"
    run = train("env=quadrotor", *small.split(), "total_steps=16", "eval.episodes=2").run_dir
    assert main(["eval", str(run), "threads=1", "env.mass=1.1"]) == 0
    assert runner.resume(run, "total_steps=32").summary["steps"] == 32


def test_only_the_name_of_an_example_is_trusted():
    assert not any(outside_code({"env": {"name": "quadrotor"}}))
    assert any(outside_code({"env": {"name": "quadrotor", "id": "mine:Quadrotor"}}))
    assert any(outside_code({"env": {"name": "python", "id": "runner.envs.examples.mine:Mine"}}))
