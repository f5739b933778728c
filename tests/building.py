"""Builds small backends, envs and policies for tests, without Hydra."""

import functools
import itertools
from dataclasses import replace

import pytest
import torch
from hypothesis import strategies as st

import runner
from runner.backends.backend import Backend
from runner.devices.compute import Compute
from runner.devices.hardware import Hardware
from runner.envs.actions import Actions
from runner.envs.batch import Spaces
from runner.envs.native import EnvConfig
from runner.envs.observations import Field, Observations
from runner.extension import native
from runner.optim.flat import Flat
from runner.optim.optimiser import OptimiserConfig
from runner.policies.mlp import MLP, MLPConfig
from runner.policies.policy import Policy
from runner.policies.recurrent import Recurrent, RecurrentConfig
from runner.policies.scaling import Scaling, ScalingConfig

CPU = torch.device("cpu")


def refuse(text):
    raise AssertionError(f"an unexpected notice: {text}")


def make_backend(
    name, instruction_set=None, threads=2, notice=refuse, devices=(CPU, CPU), overlap=False
):
    """By default a fallback fails the test. `devices` are the learner's and the actor's."""
    learner, actor = (Compute(torch.device(device)) for device in devices)
    instruction_set = instruction_set or native.instruction_sets()[0]
    return Backend(name, Hardware(learner, actor, threads, instruction_set, overlap), notice)


def backend_for(kernels, threads=2):
    return make_backend("torch" if kernels is None else "fused", kernels, threads)


# Gives a test `kernels`, for `backend_for`: None for torch, and then each instruction set.
on_every_backend = pytest.mark.parametrize("kernels", [None, *native.instruction_sets()])


def edit(monkeypatch, owner, name, change):
    """Replaces a function's body by `change(original, ...)`, and keeps its name."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def edited(*arguments, **keywords):
        return change(original, *arguments, **keywords)

    monkeypatch.setattr(owner, name, edited)


def make_envs(name, count, seed=0, threads=1, **parameters):
    return EnvConfig(name, count, parameters).make(count, seed, 0, native.Pool(threads))


def spaces_of(features, actions):
    """An int is the length of a float vector, or the number of discrete actions."""
    if isinstance(features, int):
        features = Observations((Field((features,)),))
    return Spaces(features, Actions(choices=(actions,)) if isinstance(actions, int) else actions)


def network_of(spaces, width, depth, kind="mlp", activation="relu", separate_critic=False):
    """The module and its config. `kind` may be a class of tests/backends/recurrent_modules.py."""
    if isinstance(kind, type):
        return kind(spaces, width), None
    shared = {"activation": activation, "separate_critic": separate_critic}
    shared |= {"hidden_size": width, "initial_log_deviation": -0.5}
    if kind == "mlp":
        return MLP(config := MLPConfig(**shared, num_layers=depth), spaces), config
    config = RecurrentConfig(**shared, num_layers=max(1, depth), cell=kind)
    return Recurrent(config, spaces), config


# For hypothesis: the keywords of `network_of`.
NETWORKS = st.fixed_dictionaries(
    {
        "width": st.integers(1, 70),
        "depth": st.integers(0, 3),
        "activation": st.sampled_from(["relu", "tanh", "gelu", "none"]),
        "separate_critic": st.booleans(),
    }
)
KINDS = ("mlp", "mingru", "lstm")


def random_policy(features, actions, width, depth, seed=0, scaling="fixed", **network):
    """Returns a policy with random weights, biases and scaling."""
    torch.manual_seed(seed)
    spaces = spaces_of(features, actions)
    scale = Scaling(ScalingConfig(scaling, (0.0,), (1.0,), None), spaces.observations)
    policy = Policy(scale, network_of(spaces, width, depth, **network)[0], spaces)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.normal_(0, parameter.shape[-1] ** -0.5 if parameter.dim() > 1 else 0.3)
        policy.scaling.offset.uniform_(-1, 1)
        policy.scaling.scale.uniform_(0.5, 2).div_(spaces.observations.fields[0].high)
    Flat(policy)
    return policy


def torch_distributions(space, outputs, masks):
    """Returns torch's own distribution for each part of the action."""
    if not space.choices:
        logs, means = outputs.T.chunk(2)
        return [torch.distributions.Normal(m, s.exp()) for m, s in zip(means, logs, strict=True)]
    logits = outputs.masked_fill(~masks, -torch.inf) if space.masked else outputs
    return [torch.distributions.Categorical(logits=part) for part in logits.split(space.choices, 1)]


def joint_log_prob(parts, actions):
    return sum(part.log_prob(action) for part, action in zip(parts, actions.T, strict=True))


def optimiser_config(**changes):
    return replace(OptimiserConfig("muon", 0.9, 0.999, 1e-8, 1.0, 0.9, 8.0), **changes)


def assert_close(actual, expected, tolerance=2e-5, floor=0.0):
    """The tolerance is relative to the largest expected value, or to `floor`."""
    actual, expected = (torch.as_tensor(x).detach().double() for x in (actual, expected))
    size = max(expected.abs().max().item(), floor, 1e-30)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * size)


def assert_same_weights(actual_run, expected_run):
    expected = runner.load(expected_run).policy.state_dict()
    for name, tensor in runner.load(actual_run).policy.state_dict().items():
        assert_close(tensor, expected[name], 1e-3)


def holds_for(count, outcomes):
    """Returns whether at least `count` outcomes are true. It computes no more than it must."""
    return len([*itertools.islice(filter(None, outcomes), count)]) == count
