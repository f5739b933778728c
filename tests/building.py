"""Small parts for tests, built without Hydra."""

import functools
from dataclasses import replace

import torch
from hypothesis import strategies as st

from runner.backends.backend import Backend
from runner.devices.compute import PLAIN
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


def make_backend(name, instruction_set=None, threads=2, notice=refuse):
    """By default a fallback fails the test, so that "fused" is sure to mean the kernels."""
    hardware = Hardware(PLAIN, PLAIN, threads, instruction_set or native.instruction_sets()[0])
    return Backend(name, hardware, notice)


def edit(monkeypatch, owner, name, change):
    """As if the function's body had been edited to `change(original, ...)`: its name stays."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def edited(*arguments, **keywords):
        return change(original, *arguments, **keywords)

    monkeypatch.setattr(owner, name, edited)


def make_envs(name, count, seed=0, threads=1, **parameters):
    return EnvConfig(name, count, parameters).make(count, seed, 0, native.Pool(threads))


def spaces_of(features, actions):
    """Counts stand for a vector of floats and for one discrete action."""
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
    """With weights, biases and scaling that are all far from their usual start."""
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
    """Torch's own, one for each part of the action."""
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
    """Within float32 rounding, measured against the largest value (or `floor`)."""
    actual, expected = (torch.as_tensor(x).detach().double() for x in (actual, expected))
    size = max(expected.abs().max().item(), floor, 1e-30)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * size)
