"""Which recipe an env gets, and the user's own config folder."""

import json

import gymnasium
import numpy as np
import pytest
import yaml

from runner.cli.main import main
from runner.config.compose import compose_tree
from runner.devices import machine
from runner.errors import InputError


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def recipe(text):
    return f"# @package _global_\n{text}\n"


@pytest.mark.parametrize(
    ("env", "kind"),
    [
        (["env.id=FrozenLake-v1"], "discrete"),
        (["env.id=Pendulum-v1"], "continuous"),
        (["env.id=runner.gym:runner/probe-v0", "env.kwargs.pixels=20"], "images"),
    ],
)
def test_an_env_without_a_recipe_gets_one_by_its_spaces_and_is_told(env, kind):
    said = []
    tree = compose_tree(["env=gym", *env], notice=said.append)
    assert tree == compose_tree(["env=gym", *env, f"recipe=untuned/{kind}/ppo"])
    assert said[0].endswith(f"it takes recipe=untuned/{kind}/ppo")
    assert tree["env"]["num_envs"] == 16
    assert tree["policy"]["_target_"].endswith("CNN" if kind == "images" else "MLP")
    assert compose_tree(["env=gym", *env, "policy=lstm"])["policy"]["cell"] == "lstm"


def test_an_env_that_extends_mujocoenv_takes_the_mujoco_recipe_if_its_algorithm_has_one():
    class MujocoEnv(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Box(-1, 1, (2,))

        def reset(self, *, seed=None, options=None):
            return np.zeros(2, np.float32), {}

        def step(self, action):
            return np.zeros(2, np.float32), 0.0, True, False, {}

    gymnasium.register("Walking-v0", type("Walking", (MujocoEnv,), {}))
    try:
        said = []
        walking = [f"Walking-v0 algo={algo}" for algo in ("sac", "ppo", "td3")]
        for words in (*walking, "Pendulum-v1 algo=sac"):
            compose_tree(f"env=gym env.id={words}".split(), notice=said.append)
    finally:
        del gymnasium.registry["Walking-v0"]
    recipes = [note.rpartition("=")[2] for note in said]
    assert recipes[:2] == ["mujoco/sac", "mujoco/ppo"]
    assert recipes[2:] == ["untuned/continuous/td3", "untuned/continuous/sac"]


def test_a_users_folder_adds_envs_and_recipes_by_name_and_by_id(tmp_path, train):
    files = {
        "env/long.yaml": "defaults: [probe, _self_]\nlength: 9\n",
        "recipe/long/ppo.yaml": recipe("total_steps: 4096"),
        "recipe/gym/FrozenLake-v1/ppo.yaml": recipe("total_steps: 7"),
    }
    write(own := tmp_path / "my conf", files)
    summary = train("env=long", config_dir=own).summary
    assert (summary["steps"], summary["eval"]["mean_length"], summary["notices"]) == (4096, 9, [])
    assert compose_tree(["env=gym", "env.id=FrozenLake-v1"], own)["total_steps"] == 7
    with pytest.raises(InputError, match="Did you mean 'long'"):
        compose_tree(["env=lung"], own)


def test_each_job_of_a_multirun_gets_its_own_envs_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"own/recipe/gym/FrozenLake-v1/ppo.yaml": recipe("algo: {horizon: 40}")})
    quick = ["total_steps=1", "eval.episodes=0", "env.workers=0", "log.curve=false"]
    words = ["-m", "-cd", "own", "env=gym", "env.id=FrozenLake-v1,Blackjack-v1", *quick]
    assert main([*words, "hydra.sweep.dir=sweep"]) == 0
    trees = [yaml.safe_load((tmp_path / f"sweep/{n}/config.yaml").read_text()) for n in (0, 1)]
    assert [tree["algo"]["horizon"] for tree in trees] == [40, 32]
    assert "untuned" in json.loads((tmp_path / "sweep/1/summary.json").read_text())["notices"][0]


def test_no_file_in_a_users_folder_is_silently_ignored_or_shadows_silently(tmp_path):
    files = ("recipe/breakout/ppo.yaml", "recipe/mine.yml", "recipes/mine.yaml")
    write(tmp_path, dict.fromkeys(files, recipe("total_steps: 7")))
    said = []
    assert compose_tree([], tmp_path, said.append)["total_steps"] == 7
    advice = ("takes the place of runner's own", "must end in .yaml", "not in the group `recipe`")
    assert all(words in text for words, text in zip(advice, said, strict=True))
    write(tmp_path, {"config.yaml": "seed: 2"})
    with pytest.raises(InputError, match="would replace all of runner's defaults"):
        compose_tree([], tmp_path)


@pytest.mark.parametrize(
    ("words", "gpus", "larger"),
    [
        ([], (), False),
        ([], ("mps",), False),
        ([], ("cuda:0",), False),  # until the run has chosen its device
        (["device=cuda:1"], (), True),
        (["device=cpu"], ("cuda:0",), False),
        (["device=fastest"], ("cuda:0",), False),
        (["recipe=breakout/ppo"], ("cuda:0",), False),
    ],
)
def test_a_recipe_may_differ_by_the_kind_of_device(monkeypatch, words, gpus, larger):
    plain, said = compose_tree([f"recipe=breakout/{'steady' if larger else 'ppo'}"]), []
    monkeypatch.setattr(machine, "this_machine", lambda: machine.Machine("Linux", gpus, str))
    tree = compose_tree([*words, "algo.clip=0.3"], notice=said.append)
    assert (tree["env"]["num_envs"] > plain["env"]["num_envs"]) == larger == bool(said)
    assert (tree["policy"], tree["algo"]["clip"]) == (plain["policy"], 0.3)
