"""What a user's subclass or copy of an algorithm relies on."""

import importlib
import inspect
import sys
import textwrap

import pytest

from runner.algos.dqn import DQN
from runner.algos.ppo import PPO
from runner.algos.sac import SAC
from tests.algos.off_policy import make_algo
from tests.building import make_backend
from tests.storage.folders import records

SHARED = "Annotated Backend Cost Envs InputError Optimiser Policy Positive Range Task joined"
OFF_POLICY = "Actions Differentiate Experience Network Normals OffPolicyConfig Readout copy_of lag"
NAMES = {
    "ppo": "PPO PPOConfig gae ppo_loss Apply Collect Gradient OptimiserConfig Rollout Schedule",
    "dqn": f"DQN DQNConfig Rainbow td_loss project c51_loss Noisy Spread {OFF_POLICY}",
    "sac": f"SAC SACConfig squashed_sample critic_loss actor_loss Estimator {OFF_POLICY}",
}


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_importable_from_the_algorithms_module(name):
    module = importlib.import_module(f"runner.algos.{name}")
    wanted = f"{SHARED} {NAMES[name]}".split()
    assert [each for each in wanted if not hasattr(module, each)] == []
    assert not hasattr(module, "Missing")


@pytest.mark.parametrize("name", ["dqn", "rainbow", "sac"])
def test_an_off_policy_algorithm_has_every_attribute_that_it_declares(name):
    algo, _ = make_algo(name, make_backend("torch"), {"continuous": name == "sac"})
    declared = {each for kind in type(algo).__mro__[:-1] for each in kind.__annotations__}
    assert "experience" in declared
    assert declared <= vars(algo).keys()


class WithRewards(PPO):
    def diagnostics(self):
        return {"unset": sum(not hasattr(self, name) for name in PPO.__annotations__)}

    def columns(self):
        return super().columns() | {"rewards": self.rollout.rewards}

    def loss(self, choice, values, *, rewards, **rest):
        return super().loss(choice, values, **rest) | {"reward": rewards.mean()}


def test_a_subclass_of_ppo_gives_its_loss_another_column(train):
    words = ("env.step_reward=2", "env.prize=0", "total_steps=1", "eval.episodes=0")
    result = train(f"algo._target_={__name__}.WithRewards", *words)
    assert records(result.run_dir)[-1].items() >= {"reward": 2, "unset": 0}.items()


class WithSetting(PPO):
    loss_settings = (*PPO.loss_settings, "gamma")

    def loss(self, choice, values, *, gamma, **batch):
        return PPO.loss(choice, values, **batch) | {"seen": gamma + 0 * values.mean()}


def test_a_subclass_of_ppo_gives_its_loss_another_setting(train):
    words = ("algo.gamma=0.25", "total_steps=1", "eval.episodes=0")
    result = train(f"algo._target_={__name__}.WithSetting", *words)
    assert records(result.run_dir)[-1]["seen"] == pytest.approx(0.25)


@pytest.mark.parametrize("base", [PPO, DQN, SAC])
def test_the_loss_term_in_each_class_docstring_works(train, tmp_path, monkeypatch, base):
    method = textwrap.indent(textwrap.dedent(base.__doc__.split("\n\n")[1]), "    ")
    name, algo = base.__name__, base.__name__.lower()
    source = f"from {base.__module__} import *\nclass Mine({name}):\n{method}"
    (tmp_path / f"penalised_{algo}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    words = (f"algo={algo}", f"algo._target_=penalised_{algo}.Mine", "eval.episodes=0")
    off_policy = ("algo.learning_starts=0", f"env.continuous={int(base is SAC)}")
    result = train(*words, *(() if base is PPO else off_policy), "recipe=none", "total_steps=512")
    assert records(result.run_dir)[-1]["penalty"] > 0
    assert result.summary["backend"] == "fused"


def test_a_copy_of_ppo_runs_its_own_gae(train, tmp_path, monkeypatch):
    copy, source = tmp_path / "copied_ppo.py", inspect.getsource(inspect.getmodule(PPO))
    copy.write_text(source.replace('"explained_variance": 1 -', '"explained_variance": 7 + 0 *'))
    monkeypatch.syspath_prepend(tmp_path)
    words = ("algo=ppo", "algo._target_=copied_ppo.PPO", "total_steps=1", "eval.episodes=0")
    result = train(*words)
    del sys.modules["copied_ppo"]
    assert records(result.run_dir)[-1]["explained_variance"] == 7
