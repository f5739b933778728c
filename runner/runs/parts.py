"""Builds what a run trains with."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from runner.algos.algorithm import Algorithm
from runner.backends.backend import Backend
from runner.devices.compute import torch_defaults
from runner.devices.cpu import torch_threads
from runner.devices.group import Group
from runner.devices.hardware import Hardware
from runner.envs.native import NativeEnvs
from runner.policies.policy import Policy
from runner.runs.config import RunConfig
from runner.runs.plan import Plan


@dataclass(frozen=True)
class Parts:
    backend: Backend
    policy: Policy
    algo: Algorithm


def build_policy(config: RunConfig) -> Policy:
    """Its weights depend on the seed alone, and the caller's random state stays as it was."""
    # One thread, because LAPACK's rounding in the orthogonal start depends on their number.
    with torch.random.fork_rng(devices=[]), torch_threads(1), torch_defaults():
        torch.default_generator.manual_seed(config.seed)
        return config.policy.build(config.env.spaces())


def build_parts(
    plan: Plan, hardware: Hardware, group: Group, notice: Callable[[str], None]
) -> Parts:
    config = plan.config
    backend = Backend(config.backend, hardware, notice, group)
    first_env = plan.ranks.index * plan.env.num_envs
    envs = NativeEnvs(plan.env, config.seed, backend.actor_cores.pool, first_env)
    policy = build_policy(config).to(backend.device)
    with torch_threads(1):  # or torch's threads would still spin when the kernels start
        algo = config.algo.build(policy, envs, backend)
    return Parts(backend, policy, algo)
