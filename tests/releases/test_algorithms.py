"""Algorithms that were written against release b8868d1 still train."""

import re

import pytest

import runner
from runner.algos.dqn import DQN
from runner.algos.ppo import PPO
from runner.algos.sac import SAC
from tests.releases.material import CODE
from tests.storage.folders import records

SMALL = "recipe=none env.num_envs=16 policy.hidden_size=16 eval.greedy=true eval.episodes=64"
ON_POLICY = "algo.horizon=16 algo.minibatch_size=128 algo.learning_rate=0.01 total_steps=6144"
OFF_POLICY = (
    "algo.capacity=1024 algo.learning_starts=128 algo.updates_per_step=0.1"
    " algo.learning_rate=0.01 algo.target_interval=5 total_steps=1536"
)
WORDS = {
    "ppo": f"algo=ppo {ON_POLICY}",
    "dqn": f"algo=dqn {OFF_POLICY}",
    "rainbow": f"algo=rainbow {OFF_POLICY} algo.atoms=11 algo.value_low=0 algo.value_high=1",
    "sac": f"algo=sac {OFF_POLICY} env.continuous=1 algo.critic_hidden_size=32",
    "custom": "total_steps=6144",
}
LEARNT = 0.9  # random play gets about half
PPO_SWITCHES = (
    "algo.vtrace=true algo.priority_alpha=0.5 algo.normalise_rewards=true algo.value_clip=1"
    " algo.kl_limit=1 policy.scaling.kind=running"
)


@pytest.fixture
def trained(train):
    def run(algo, target, more=""):
        return train(*f"{SMALL} {WORDS[algo]} algo._target_={target} {more}".split())

    return run


@pytest.mark.parametrize(
    ("algo", "target", "more"),
    [
        ("ppo", "released_ppo.PPO", ""),
        ("ppo", "released_ppo.PPO", "backend=torch"),
        ("ppo", "released_ppo.PPO", f"policy=mingru env.length=2 {PPO_SWITCHES}"),
        ("dqn", "released_dqn.DQN", "env.length=2"),
        ("rainbow", "released_dqn.Rainbow", ""),
        ("sac", "released_sac.SAC", ""),
    ],
    ids=["ppo", "ppo_in_torch", "ppo_with_every_switch", "dqn", "rainbow", "sac"],
)
def test_a_copy_of_a_released_algorithm_learns_and_resumes(trained, algo, target, more):
    result = trained(algo, target, more)
    assert result.eval_return > LEARNT
    assert result.summary["backend"] == ("torch" if "backend=torch" in more else "fused")
    assert "left out" not in str(result.summary["notices"])
    steps = result.summary["steps"] + 256
    longer = runner.resume(result, f"total_steps={steps}", allow_import=True)
    assert longer.summary["steps"] == steps


@pytest.mark.parametrize(
    ("algo", "name", "more"),
    [
        ("ppo", "MoreColumns", "algo.imitation_weight=0.2"),
        ("ppo", "OwnFit", ""),
        ("dqn", "KeywordDQN", ""),
        ("dqn", "PenalisedDQN", ""),
        ("rainbow", "KeywordRainbow", ""),
        ("sac", "KeywordSAC", ""),
        ("sac", "KeywordSAC", "algo.atoms=11 algo.normalise_rewards=true env.prize=30"),
        ("custom", "Reinforce", ""),
    ],
)
def test_an_algorithm_written_by_a_user_learns_and_logs_its_own_result(trained, algo, name, more):
    result = trained(algo, f"subclasses.{name}", more)
    assert result.eval_return > LEARNT * (30 if "prize" in more else 1)
    assert records(result.run_dir)[-1]["own"] > 0


@pytest.mark.parametrize(("algo", "kind"), [("ppo", PPO), ("dqn", DQN), ("sac", SAC)])
def test_a_subclass_finds_each_attribute_that_the_released_class_had(
    trained, monkeypatch, algo, kind
):
    source = (CODE / f"released_{algo}.py").read_text().partition(f"\nclass {kind.__name__}:")[2]
    names, found = set(re.findall(r"self\.(\w+)", source)), set()

    def update(self, index, progress):
        found.update(name for name in names if hasattr(self, name))

    monkeypatch.setattr(kind, "update", update)
    trained(algo, f"runner.algos.{algo}.{kind.__name__}", "total_steps=1 eval.episodes=0")
    assert found == names
