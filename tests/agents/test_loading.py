"""Tests loading, acting with and evaluating a stored policy."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import runner
from runner.errors import InputError
from runner.storage.checkpoint import weights_sha256
from tests.envs.test_breakout import first_episodes
from tests.storage.folders import FORMAT_1, checkpoints, flip_bit, format_1, rewrite, summary_of

UNTRAINED = ("total_steps=1", "backend=torch", "algo.minibatch_size=2048", "eval.episodes=0")


@pytest.mark.parametrize(("backend", "scaling"), [("torch", "fixed"), ("fused", "running")])
def test_a_policy_that_was_trained_with_scaling_scores_the_same_when_loaded(
    train, backend, scaling
):
    shifted = ("policy.scaling.offset=[3]", "policy.scaling.scale=[-2]") * (scaling == "fixed")
    task = ("env.actions=6", "total_steps=30000", "eval.episodes=1000", f"backend={backend}")
    result = train(*task, f"policy.scaling.kind={scaling}", *shifted)
    assert 0.25 < result.eval_return < 1  # neither chance nor perfect, so a change would show
    again = runner.evaluate(result.run_dir, f"backend={backend}", "device=cpu")
    assert again.mean == result.eval_return

    agent = runner.load(result.run_dir, seed=0)
    assert weights_sha256(agent.policy) == result.summary["weights_sha256"]
    envs = runner.make_vec("probe", 4000, actions=6)
    assert envs.step(agent.act(envs.reset()[0]))[1].mean() == pytest.approx(again.mean, abs=0.06)


def test_evaluation_counts_one_whole_episode_of_each_env(train):
    # An untrained player's episodes vary in length, so the first to finish would score lower.
    untrained = ("env=breakout", "total_steps=1", "algo.learning_rate=0", "eval.episodes=2000")
    result = train(*untrained)
    scores, steps = first_episodes(runner.load(result.run_dir, seed=0).act, 2000)
    score = result.summary["eval"]
    assert score["mean"] == pytest.approx(scores.mean(), abs=4 * scores.std() / 1000**0.5)
    assert score["mean_length"] == pytest.approx(steps.mean(), abs=4 * steps.std() / 1000**0.5)
    assert np.diff(score["interval"]) == pytest.approx(
        2 * 1.96 * scores.std() / 2000**0.5, rel=0.15
    )


def test_evaluation_reports_raw_returns(train, backend):
    task = (
        "env.length=70",
        "env.step_reward=5",
        "env.prize=0",
        "total_steps=1",
        "eval.episodes=300",
    )
    result = train(*task, "algo.reward_clip=1", "algo.reward_scale=0.1", f"backend={backend}")
    assert (result.eval_return, result.summary["eval"]["mean_length"]) == (350, 70)


@pytest.mark.parametrize("greedy", [False, True])
def test_the_agent_acts_as_its_evaluation_did_unless_greedy_is_given(train, greedy):
    agent = runner.load(train(*UNTRAINED, f"eval.greedy={greedy}").run_dir)
    observations = np.tile([0, 1, 0], (200, 1))
    assert len(set(agent.act(observations))) == (1 if greedy else 2)
    assert len(set(agent.act(observations, greedy=not greedy))) == (2 if greedy else 1)
    assert agent.act(observations[0]) in (0, 1)
    for wrong, message in (
        (np.zeros((2, 4)), r"shape \[2, 3\], not \[2, 4\]"),
        ([0, np.nan, 0], "finite"),
        ((observations, {}), "reset gives"),
    ):
        with pytest.raises(InputError, match=message):
            agent.act(wrong)


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.requires_grad_,
        torch.Tensor.bfloat16,
        torch.Tensor.half,
        lambda t: [*t.bfloat16()],
    ],
)
def test_the_agent_takes_tensors_as_it_takes_arrays(convert):
    agent = runner.load(FORMAT_1)
    observations = torch.eye(5)[1:]  # one for each of the four cues
    expected = agent.act(observations.numpy(), greedy=True)
    assert len(set(expected)) > 1
    assert agent.act(convert(observations), greedy=True).tolist() == expected.tolist()


def test_a_recurrent_agent_remembers_each_env_until_it_is_reset(train):
    task = ("env.memory=1", "env.length=2", "env.actions=4", "eval.greedy=true")
    agent = runner.load(train(*task, "policy=lstm", "policy.hidden_size=16"))
    envs = runner.make_vec("probe", 200, memory=1, length=2, actions=4)
    for forgotten in (np.arange(200) < 100, range(100)):
        agent.reset()
        second = envs.step(agent.act(envs.reset()[0]))[0]
        agent.reset(forgotten)
        rewards = envs.step(agent.act(second))[1]
        assert (rewards[:100].mean() < 0.5, rewards[100:].mean()) == (True, 1)
    with pytest.raises(InputError, match="remembers 200 envs"):
        agent.act(second[:3])
    with pytest.raises(InputError, match="200 flags"):
        agent.reset([200])


def test_the_agent_keeps_to_masks_and_bounds(train):
    masked = runner.load(train("env.parts=2", "env.banned=1", *UNTRAINED))
    observations, info = runner.make_vec("probe", 300, parts=2, banned=1).reset()
    actions = masked.act(observations, mask=info["action_mask"])
    assert np.take_along_axis(info["action_mask"], actions + np.array([0, 2]), 1).all()
    actions = masked.act(observations, mask=torch.tensor(info["action_mask"]).bfloat16())
    assert np.take_along_axis(info["action_mask"], actions + np.array([0, 2]), 1).all()
    for mask, message in ((None, "pass mask="), (0 * info["action_mask"], "no legal action")):
        with pytest.raises(InputError, match=message):
            masked.act(observations, mask=mask)

    wide = runner.load(train("env.continuous=1", "policy.initial_log_deviation=1", *UNTRAINED))
    with torch.autocast("cpu", torch.bfloat16):  # the caller's autocast does not reach the policy
        actions = wide.act(np.zeros((300, 3)))
    assert (actions.shape, actions.min(), actions.max()) == ((300, 1), -2, 6)


def test_a_long_episode_is_cut_at_the_evaluations_limit(train):
    result = train("env.length=1000", "env.step_reward=1", "total_steps=1", "eval.max_steps=45")
    assert result.eval_return == 45
    assert "scored unfinished" in result.summary["notices"][0]


def test_a_run_folder_of_format_1_loads_evaluates_and_resumes(tmp_path):
    summary = summary_of(folder := format_1(tmp_path))
    final = runner.load(folder).policy
    assert weights_sha256(final) == summary["weights_sha256"]
    assert runner.evaluate(folder).mean == pytest.approx(summary["eval_return"], abs=0.01)
    assert runner.load(folder / "checkpoints" / "best.safetensors").act([0] * 5) in range(4)
    again = runner.load(runner.resume(checkpoints(folder)[0])).policy
    for name, tensor in final.state_dict().items():  # only close: another CPU may have trained it
        torch.testing.assert_close(again.state_dict()[name], tensor, rtol=0, atol=2e-3)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file's code has run",)


def with_metadata(change):
    return lambda path: rewrite(path, change)


def with_config(old, new):
    return with_metadata(lambda m: m | {"config": m["config"].replace(old, new)})


def flip_a_weight(path):
    weights = safetensors.torch.load(path.read_bytes())["policy.scaling.scale"]
    flip_bit(path, path.read_bytes().index(weights.numpy().tobytes()))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "has no checkpoint"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged"),
        (flip_a_weight, "is damaged: policy.scaling.scale fails its checksum"),
        (
            lambda path: flip_bit(path, path.read_bytes().index(b"0.99")),
            "header fails its checksum",
        ),
        (lambda path: torch.save({"weights": Trap()}, path), "is no checkpoint"),
        (lambda path: path.write_bytes(pickle.dumps(Trap())), "is no checkpoint"),
        (lambda path: safetensors.torch.save_file({}, path), "not a checkpoint of runner"),
        (with_metadata(lambda m: m | {"format_version": "99"}), "Upgrade runner"),
        (with_metadata(lambda m: m | {"config": "[1]"}), "is damaged"),
        (with_config('"hidden_size": 8', '"hidden_size": 7'), "do not fit"),
        (with_config('"hidden_size": 8', '"hidden_size": 100000000'), "do not fit"),
        (with_config("runner.policies.mlp.MLP", "this.s"), "allow_import=True"),
        (with_metadata(lambda m: m | {"spaces": "{}"}), "do not fit"),
    ],
)
def test_a_damaged_checkpoint_gets_a_clear_error(tmp_path, damage, message):
    older, newest = checkpoints(folder := format_1(tmp_path))
    older.unlink()
    damage(newest)
    with pytest.raises(InputError, match=message):
        runner.load(folder)


def test_loading_falls_back_from_a_damaged_checkpoint_with_a_message(tmp_path, capsys):
    older, newest = checkpoints(folder := format_1(tmp_path))
    flip_a_weight(newest)
    assert weights_sha256(runner.load(folder).policy) == weights_sha256(runner.load(older).policy)
    assert f"Falling back to {older.name}" in capsys.readouterr().err
