"""Small parts for tests, built without Hydra."""

from dataclasses import replace

import torch

from runner.backends.backend import Backend
from runner.devices.compute import PLAIN
from runner.devices.hardware import Hardware
from runner.envs.batch import Spaces
from runner.envs.native import EnvConfig, NativeEnvs
from runner.extension import native
from runner.optim.flat import Flat
from runner.optim.optimiser import OptimiserConfig
from runner.policies.mlp import MLP, MLPConfig
from runner.policies.scaling import ScalingConfig

CPU = torch.device("cpu")


def refuse(text):
    raise AssertionError(f"an unexpected notice: {text}")


def make_backend(name, instruction_set=None, threads=2, notice=refuse):
    """By default a fallback fails the test, so that "fused" is sure to mean the kernels."""
    hardware = Hardware(PLAIN, PLAIN, threads, instruction_set or native.instruction_sets()[0])
    return Backend(name, hardware, notice)


def make_envs(name, count, seed=0, threads=1, **parameters):
    return NativeEnvs(EnvConfig(name, count, parameters), seed, native.Pool(threads))


def random_policy(features, actions, width, depth, seed=0, scaling="fixed"):
    """With weights, biases and scaling that are all far from their usual start."""
    torch.manual_seed(seed)
    config = MLPConfig(width, depth, ScalingConfig(scaling, (0.0,), (1.0,), None))
    policy = MLP(config, Spaces(features, actions))
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.normal_(0, parameter.shape[-1] ** -0.5 if parameter.dim() > 1 else 0.3)
        policy.scaling.offset.uniform_(-1, 1)
        policy.scaling.scale.uniform_(0.5, 2)
    Flat(policy)
    return policy


def optimiser_config(**changes):
    return replace(OptimiserConfig("muon", 0.9, 0.999, 1e-8, 1.0, 0.9, 8.0), **changes)


def assert_close(actual, expected, tolerance=2e-5, floor=0.0):
    """Within float32 rounding, measured against the largest value (or `floor`)."""
    actual, expected = (torch.as_tensor(x).detach().double() for x in (actual, expected))
    size = max(expected.abs().max().item(), floor, 1e-30)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * size)
