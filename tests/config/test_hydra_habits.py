"""Configs and overrides as other Hydra apps, W&B's agents and the RL Zoo write them."""

import json
from pathlib import Path

import pytest
import yaml

import runner
from runner.algos import ppo
from runner.cli.main import main
from runner.config.compose import compose_first, compose_tree
from runner.config.hydra_internals import ConfigLoaderImpl
from runner.config.schema import check_run
from runner.errors import InputError
from runner.notices import ignore_note

QUICK = ["device=cpu", "threads=1", "eval.episodes=0", "log.curve=false", "log.console=quiet"]
GLOBAL = "# @package _global_\n"
ALGORITHM = """
from dataclasses import dataclass

from runner.algos.ppo import PPO


class Penalised(PPO):
    @dataclass(frozen=True)
    class Config(PPO.Config):
        penalty: float = 0.1
"""
WIND = """
import gymnasium

gymnasium.register("Wind-v0", lambda **_: gymnasium.make("CartPole-v1"))
"""
GRID = """
env: {num_envs: 4}
total_steps: 1
hydra:
  mode: MULTIRUN
  sweep: {dir: jobs}
  sweeper:
    params:
      seed: 1,2
      algo.gamma: GAMMAS
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into an empty working folder, from which modules can be imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / "conf"

    return write


def saved(folder, name="config.yaml"):
    return yaml.safe_load(Path(folder, name).read_text())


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.mark.parametrize("suffix", ["", ".yaml"])
def test_a_defaults_list_keeps_the_recipe_with_or_without_a_suffix(write, suffix):
    listed = f"defaults:\n  - override /env: cartpole{suffix}\n  - override /algo: ppo{suffix}\n"
    conf = write({"conf/experiment/pole.yaml": GLOBAL + listed})
    expected = compose_tree(["env=cartpole", "recipe=cartpole/ppo"])
    assert compose_tree(["+experiment=pole"], conf) == expected
    assert compose_tree([f"env=cartpole{suffix}"]) == expected


def test_an_algorithm_file_that_extends_ppo_inherits_its_recipe(write):
    files = {
        "penalised.py": ALGORITHM,
        "conf/algo/penalised.yaml": "defaults: [ppo, _self_]\n_target_: penalised.Penalised\n",
        "conf/algo/gentle.yaml": "defaults: [penalised, _self_]\npenalty: 0.5\ngamma: 0.25\n",
    }
    notes, baseline = [], compose_tree(["env=cartpole"])
    composed = compose_first(["env=cartpole", "algo=gentle"], write(files), notes.append)
    own = {"_target_": "penalised.Penalised", "penalty": 0.5, "gamma": 0.25}
    assert composed.tree == baseline | {"algo": baseline["algo"] | own}
    assert composed.recipe == "cartpole/ppo"
    assert "takes recipe=cartpole/ppo" in notes[0]


def test_an_env_file_that_extends_ours_inherits_its_recipe(write):
    conf = write({"conf/env/few.yaml": "defaults: [cartpole, _self_]\nnum_envs: 24\n"})
    baseline = compose_tree(["env=cartpole", "env.num_envs=24"])
    assert compose_tree(["env=few"], conf) == baseline


def test_a_copy_of_ppo_needs_only_its_target(write):
    source = Path(ppo.__file__).read_text()
    write({"copied_ppo.py": source})
    tree = check_run(
        compose_tree(["env=cartpole", "algo._target_=copied_ppo.PPO"]), ignore_note
    ).tree
    baseline = compose_tree(["env=cartpole"])
    assert tree == baseline | {"algo": baseline["algo"] | {"_target_": "copied_ppo.PPO"}}


@pytest.mark.parametrize(("word", "name"), [("seed=1", "probe/ppo"), ("recipe=none", "none")])
def test_every_run_names_its_recipe(train, capsys, word, name):
    result = train(word, "total_steps=1", "eval.episodes=0", "log.console=plain")
    assert result.summary["recipe"] == name
    assert f"recipe: {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("None", None),
        ("'None'", "None"),
        ("[1, None, 'None']", [1, None, "None"]),
        ("{'a': None, 'b': True}", {"a": None, "b": True}),
        ("Nonesuch", "Nonesuch"),
    ],
)
def test_pythons_none_is_null_unless_it_is_quoted(text, value):
    tree = compose_tree(["env=gym", "env.id=CartPole-v1", "recipe=none", f"env.kwargs.x={text}"])
    assert tree["env"]["kwargs"] == {"x": value}


def test_none_switches_a_typed_key_off():
    tree = compose_tree(["algo.kl_limit=None", "init_from=None", "wandb.name=None"])
    config = check_run(tree, ignore_note).config
    assert (config.algo.config.kl_limit, config.init_from, config.wandb.name) == (None,) * 3


def test_a_dict_sets_the_keys_in_it():
    nested = ["algo={'gamma': 0.9, 'optimiser': {'name': 'adam'}}", "env={'num_envs': 32}"]
    dotted = ["algo.gamma=0.9", "algo.optimiser.name=adam", "env.num_envs=32"]
    assert compose_tree(nested) == compose_tree(dotted)


@pytest.mark.parametrize(
    ("word", "gammas"),
    [("+experiment=grid", "0.9,0.95"), ("config=grid.yaml", '"0.9,0.95"'), ("-m", "0.9,0.95")],
)
def test_sweeper_params_make_a_multirun_from_any_kind_of_file(write, word, gammas):
    grid = GRID.replace("GAMMAS", gammas)
    words = [word, *["experiment=grid"] * (word == "-m")]
    write({"grid.yaml": grid, "conf/experiment/grid.yaml": GLOBAL + grid})
    assert main(["--config-dir", "conf", *words, "env=probe", *QUICK]) == 0
    trees = [saved(f"jobs/{number}") for number in range(4)]
    assert [(tree["seed"], tree["algo"]["gamma"]) for tree in trees] == [
        (seed, gamma) for seed in (1, 2) for gamma in (0.9, 0.95)
    ]


def test_runner_train_does_not_run_one_job_of_a_grid(write):
    write({"grid.yaml": GRID.replace("GAMMAS", "0.9")})
    with pytest.raises(InputError, match="trains one run"):
        runner.train("config=grid.yaml")


def test_a_multirun_takes_several_config_files_and_an_empty_one_is_the_baseline(write):
    write({"a.yaml": "", "b.yaml": "algo: {gamma: 0.5}\n"})
    words = ["env=probe", "total_steps=1", "wandb.group=g", *QUICK]
    assert main(["-m", "config=a.yaml,b.yaml", *words, "hydra.sweep.dir=jobs"]) == 0
    assert saved("jobs/0") == compose_tree([*words, "wandb.name=config=a.yaml"])
    assert saved("jobs/1") == compose_tree([*words, "wandb.name=config=b.yaml", "algo.gamma=0.5"])
    assert summary("jobs/1")["recipe"] == "probe/ppo"


@pytest.mark.parametrize("plus", ["", "+"])
def test_an_experiment_may_have_helper_keys_and_switch_a_group_off(write, plus):
    files = {
        "conf/experiment/tagged.yaml": GLOBAL + "labels: [a, b]\nwandb:\n  tags: ${labels}\n",
        "conf/experiment/silent.yaml": GLOBAL + "defaults:\n  - override /wandb: null\n",
    }
    conf, notes = write(files), []
    tagged = compose_tree([f"{plus}experiment=tagged"], conf, notes.append)
    assert tagged == compose_tree(["wandb.tags=[a,b]"])
    assert compose_tree([f"{plus}experiment=silent"], conf, notes.append) == compose_tree([])
    assert notes == []


def test_an_experiment_without_a_package_line_is_named_unless_it_is_empty(write):
    conf = write({"conf/experiment/bare.yaml": "seed: 2\n", "conf/experiment/baseline.yaml": ""})
    assert compose_tree(["experiment=baseline"], conf) == compose_tree([])
    with pytest.raises(InputError, match=r"bare\.yaml puts its keys .* `# @package _global_`"):
        compose_tree(["experiment=bare"], conf)


def test_a_key_that_nothing_reads_is_still_a_mistake(write):
    conf = write({"conf/experiment/slip.yaml": GLOBAL + "seed: 2\ntotal_step: 5\n"})
    with pytest.raises(InputError, match=r"slip\.yaml, line 3: unknown key 'total_step'"):
        compose_tree(["experiment=slip"], conf)


@pytest.mark.parametrize("multirun", [False, True])
def test_a_recipes_value_adapts_to_the_users_with_a_note(write, multirun):
    folder = ["-m", "hydra.sweep.dir=."] if multirun else ["hydra.run.dir=0"]
    words = ["env=gym", "env.id=CartPole-v1", "env.num_envs=1", "total_steps=1"]
    assert main([*folder, *words, *QUICK]) == 0
    algo = saved("0")["algo"]
    assert algo["minibatch_size"] == algo["horizon"]
    assert any("did not set algo.minibatch_size" in note for note in summary("0")["notices"])


def test_a_wrapper_may_be_listed_as_the_rl_zoo_lists_it(write):
    wrapper = "    - gymnasium.wrappers.FrameStackObservation:\n        stack_size: 3\n"
    write({"stacked.yaml": f"env:\n  name: gym\n  id: CartPole-v1\n  wrappers:\n{wrapper}"})
    config = compose_first(["config=stacked.yaml"], None, ignore_note).check(ignore_note).config
    assert config.env.spaces.observations.size == 3 * 4


def test_nan_in_a_runs_config_does_not_keep_it_from_resuming(write):
    write({"wind.py": WIND})
    words = ["env=gym", "env.id=wind:Wind-v0", "env.kwargs.x=nan", "env.kwargs.y=[nan,inf]"]
    first = runner.train(*words, "env.workers=0", "total_steps=1", *QUICK)
    steps = 2 * first.summary["steps"]
    again = runner.resume(first.run_dir, f"total_steps={steps}", words[2], allow_import=True)
    assert again.summary["steps"] == steps


def test_a_run_composes_once_and_probes_its_env_once(write, monkeypatch):
    calls, load = [], ConfigLoaderImpl.load_configuration
    monkeypatch.setattr(
        ConfigLoaderImpl, "load_configuration", lambda *given: calls.append("load") or load(*given)
    )

    def make_env():
        import gymnasium

        calls.append("env")
        return gymnasium.make("CartPole-v1")

    runner.train(
        "env.num_envs=2",
        "env.workers=0",
        "total_steps=1",
        "policy.scaling.kind=none",
        *QUICK,
        env=make_env,
    )
    assert calls == ["env", "load", "env", "env"]
