import numpy as np
import pytest
import torch

import runner
from runner.cli.main import main
from runner.envs.python.roles import teams_of
from runner.errors import InputError
from tests.self_play.games import Cues
from tests.storage.folders import records

CUES = ("env=pettingzoo", "env.id=tests.self_play.games:Cues", "env.workers=0", "eval.episodes=32")
SHORT = (*CUES, "total_steps=768", "algo.horizon=8", "algo.minibatch_size=64", "algo.epochs=1")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    words = "total_steps=15_000", "algo.horizon=16", "algo.minibatch_size=128", "algo.epochs=4"
    quiet = "threads=1", "log.console=quiet", f"hydra.run.dir={tmp_path_factory.mktemp('run')}"
    return runner.train(*CUES, *words, *quiet, "algo.learning_rate=0.01", "eval.greedy=true")


def test_each_role_learns_its_own_task_in_the_kernels(trained):
    returns = trained.summary["eval"]["metrics"]
    assert trained.summary["backend"] == "fused"
    assert returns["return_picker"] == 1
    assert returns["return_aimer"] > -0.05  # always aiming at 0 gives -1.33
    assert trained.eval_return == pytest.approx((2 + returns["return_aimer"]) / 3)
    first, *_, last = records(trained.run_dir)
    assert first["episode_return_picker"] < 0.7 < 0.9 < last["episode_return_picker"]
    assert runner.evaluate(trained, allow_import=True).metrics == returns


def test_a_loaded_agent_plays_the_users_own_env_by_name_or_by_role(trained):
    agent, env = runner.load(trained), Cues()
    for seed in range(10):
        observations, _ = env.reset(seed=seed)
        actions = agent.act(observations)
        assert actions["aimer"] == agent.roles["aimer"].act(observations["aimer"])
        rewards = env.step(actions)[1]
        assert rewards == pytest.approx({"picker_0": 1, "picker_1": 1, "aimer": 0}, abs=0.3)
    with pytest.raises(InputError, match=r"agent\.roles\[ROLE\]\.act with one of picker, aimer"):
        agent.act(observations["aimer"])


def test_export_writes_a_file_for_each_role_and_play_records_them_all(trained):
    assert main(["export", str(trained.run_dir), "--format", "c"]) == 0
    assert {p.name for p in trained.run_dir.glob("*.c")} == {"policy_picker.c", "policy_aimer.c"}
    aimer = torch.export.load(runner.export(trained, format="torch", role="aimer")).module()
    cues = torch.tensor([[-0.5], [0.25]])
    np.testing.assert_allclose(
        aimer(cues).detach(), runner.load(trained).roles["aimer"].act(cues), atol=1e-5
    )
    with pytest.raises(InputError, match="unknown role 'aimr'"):
        runner.export(trained, role="aimr")
    (episode,) = runner.play(trained, allow_import=True).episodes
    assert episode.total_reward == pytest.approx(2 / 3, abs=0.1)


@pytest.mark.parametrize("policy", ["mlp", "lstm"])
def test_a_roles_output_and_gradient_depend_on_its_own_network_alone(train, policy):
    result = train(*SHORT, f"policy={policy}")
    assert result.summary["backend"] == "fused"
    agent = runner.load(result)
    rows = torch.rand(5, agent.policy.spaces.observations.size)
    rows[:, :2] = torch.tensor([0.0, 1.0])
    outputs, values, _ = agent.policy(rows)
    own_outputs, own_values, _ = agent.roles["aimer"].policy(rows[:, -1:])
    torch.testing.assert_close((outputs[:, :2], values), (own_outputs, own_values))
    (outputs.sum() + values.sum()).backward()
    assert not any(p.grad.any() for p in agent.roles["picker"].policy.parameters())


def test_self_play_seats_the_learner_in_teams_of_unequal_size(train):
    result = train(*SHORT, "self_play=true", "env.num_envs=8", "opponents.eval=self")
    # The pickers' mean return is never below 0, and the aimer's never above.
    assert result.summary["eval"]["metrics"]["wins"] == 0.5
    assert result.summary["eval"]["mean_length"] == 1
    assert records(result.run_dir)[-1]["episodes"] == 8 * 8


def test_teams_go_by_the_agents_names():
    assert teams_of(["adversary_0", "adversary_1", "agent_0"]) == (0, 0, 1)
    assert (
        teams_of(["first_0", "second_0"])
        == teams_of(["player_0", "player_1"])
        == teams_of([0, 1])
        == (0, 1)
    )


def test_only_ppo_trains_roles(train):
    with pytest.raises(InputError, match="only PPO can train those"):
        train(*CUES, "algo=sac")
