"""Builds what a run trains with."""

from collections.abc import Callable
from dataclasses import dataclass

from runner.algos.algorithm import Algorithm
from runner.backends.backend import Backend
from runner.devices.cpu import torch_threads
from runner.devices.group import Group
from runner.devices.hardware import Hardware
from runner.envs.batch import Envs
from runner.policies.policy import Policy
from runner.runs.plan import Plan
from runner.runs.policy import build_policy, seeded


@dataclass(frozen=True)
class Parts:
    backend: Backend
    envs: Envs
    policy: Policy
    algo: Algorithm


def build_parts(
    plan: Plan, hardware: Hardware, group: Group, notice: Callable[[str], None]
) -> Parts:
    config = plan.config
    backend = Backend(config.backend, hardware, notice, group)
    first_env = plan.ranks.index * plan.num_envs
    envs = config.env.make(plan.num_envs, config.seed, first_env, backend.actor_cores.pool)
    policy = build_policy(config, plan.spaces).to(backend.device)
    with seeded(config.seed), torch_threads(1):  # or torch's threads would spin beside the kernels
        algo = config.algo.build(policy, envs, backend)
    return Parts(backend, envs, policy, algo)
