"""A policy moves between files, envs and plain torch."""

import gymnasium
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import runner
from runner.envs.actions import Actions
from runner.envs.batch import Spaces
from runner.envs.observations import Field, Observations
from runner.errors import InputError
from runner.storage.checkpoint import weights_sha256

STILL = ("total_steps=1", "algo.learning_rate=0", "eval.episodes=0")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("travel") / "run"
    return runner.train("env=cartpole", "device=cpu", "log.curve=false", f"hydra.run.dir={folder}")


def test_a_saved_agent_is_one_file_that_loads_evaluates_and_starts_a_run(run, train, tmp_path):
    agent = runner.load(run)
    with torch.no_grad():
        next(agent.policy.parameters()).mul_(1.01)
    path = agent.save(tmp_path / "new" / "pole.pt")
    assert list(path.parent.iterdir()) == [path]
    changed = weights_sha256(agent.policy)
    assert weights_sha256(runner.load(path).policy) == changed != run.summary["weights_sha256"]
    assert runner.evaluate(path).mean > 400
    assert train("env=cartpole", *STILL, f"init_from={path}").summary["weights_sha256"] == changed
    with pytest.raises(InputError, match="force=True"):
        agent.save(path)
    assert weights_sha256(runner.load(runner.load(run).save(path, force=True)).policy) != changed


def test_a_policy_is_evaluated_and_trained_on_another_env_with_its_spaces(run, train):
    gym = ("env=gym", "env.id=CartPole-v1", "env.max_steps=200", "env.workers=0")
    assert runner.evaluate(run, *gym, "eval.episodes=4").mean == 200
    factory = lambda: gymnasium.make("CartPole-v1", max_episode_steps=150)  # noqa: E731
    assert runner.evaluate(run, "eval.episodes=4", "threads=1", env=factory).mean == 150
    further = train(*gym, *STILL, f"init_from={run.run_dir}")  # this recipe has another network
    assert further.summary["weights_sha256"] == run.summary["weights_sha256"]
    assert any("follow init_from" in note for note in further.summary["notices"])
    assert runner.evaluate(further, "env=cartpole", "eval.episodes=256").mean == run.eval_return


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=acrobot", r"observation was float32 \[4\] in training, and is float32 \[6\] here"),
        ("env=probe env.parts=3 env.actions=1", "the action was choices|observation was"),
    ],
)
def test_other_spaces_are_named(run, train, words, message):
    with pytest.raises(InputError, match=message):
        runner.evaluate(run, *words.split())
    with pytest.raises(InputError, match=rf"is of shape .* there, and of shape .*({message})"):
        train(*words.split(), f"init_from={run.run_dir}")


@pytest.mark.parametrize(("high", "fits"), [(1, True), (255, False)])
def test_bytes_pass_for_floats_only_if_they_are_flags(high, fits):
    actions = Actions((), (2,))
    as_bytes = Spaces(Observations((Field((3, 3), "uint8", high=high),)), actions)
    as_floats = Spaces(Observations((Field((3, 3)),)), actions)
    assert (as_bytes.difference(as_floats) is None) == fits
    assert (as_floats.difference(as_bytes) is None) == fits


def test_weights_go_out_and_in_as_state_dicts(run, train, tmp_path):
    trained, blank = runner.load(run), runner.load(train("env=cartpole", *STILL))
    observations = np.random.default_rng(0).normal(0, 0.1, (64, 4))
    expected = trained.act(observations, greedy=True)
    assert (blank.act(observations, greedy=True) != expected).any()
    blank.load_state_dict({k: v.double() for k, v in trained.policy.network.state_dict().items()})
    assert (blank.act(observations, greedy=True) == expected).all()
    for name, save in (("a.pt", torch.save), ("a.safetensors", save_file)):
        save(trained.state_dict(), tmp_path / name)
        summary = train("env=cartpole", *STILL, f"init_from={tmp_path / name}").summary
        assert summary["weights_sha256"] == run.summary["weights_sha256"]


def test_a_bare_network_gets_the_observations_unscaled(run, train, tmp_path):
    network = runner.load(run).policy.network
    torch.save(network.state_dict(), tmp_path / "network.pt")
    policy = runner.load(train("env=cartpole", *STILL, f"init_from={tmp_path}/network.pt")).policy
    rows = 30 * torch.randn(8, 4)
    assert torch.equal(policy(rows)[0], network(rows)[0])


def test_a_tensor_that_differs_is_named_and_a_pickled_object_is_refused(run, train, tmp_path):
    agent = runner.load(run)
    good = agent.state_dict()
    name = next(name for name in good if name.endswith("bias"))
    for given, message in [
        (good | {name: torch.zeros(1)}, rf"{name} is of shape \[1\] there"),
        ({k: v for k, v in good.items() if k != name}, f"{name} is missing there"),
        (good | {"more": torch.zeros(1)}, "more is of shape .* missing here"),
    ]:
        with pytest.raises(InputError, match=message):
            agent.load_state_dict(given)
    assert weights_sha256(agent.policy) == run.summary["weights_sha256"]
    torch.save(agent.policy.network, tmp_path / "whole.pt")
    with pytest.raises(InputError, match=r"torch.save\(module.state_dict"):
        train("env=cartpole", f"init_from={tmp_path}/whole.pt")
