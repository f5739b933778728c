"""Builds the backend, envs, policy and algorithm of a run."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from runner.algos.algorithm import Algorithm
from runner.backends.backend import Backend
from runner.devices.global_state import seeded
from runner.devices.group import Group
from runner.devices.hardware import Hardware
from runner.envs.batch import Envs
from runner.policies.policy import Policy
from runner.self_play.league import League
from runner.storage.checkpoint import Checkpoint
from runner.training.build_policy import build_policy
from runner.training.curriculum import Curriculum
from runner.training.opponents import with_opponents
from runner.training.preflight import Plan


@dataclass(frozen=True)
class Parts:
    backend: Backend
    envs: Envs
    policy: Policy
    algo: Algorithm
    curriculum: Curriculum
    league: League | None  # the opponents, if the envs have any
    all_agents: Envs  # the same worlds as `envs`, with the opponents' rows too


def build_parts(
    plan: Plan,
    hardware: Hardware,
    group: Group,
    notice: Callable[[str], None],
    weights: Checkpoint | None = None,
    env_seed: int | None = None,
    resumed: Checkpoint | None = None,
) -> Parts:
    config = plan.config
    backend = Backend(config.backend, hardware, notice, group)
    policy = build_policy(config, plan.spaces)
    if weights:  # before the algorithm copies the policy, as for a target network
        weights.restore(policy)
    seed = config.seed if env_seed is None else env_seed
    first_env = plan.ranks.index * plan.num_envs
    all_envs = plan.ranks.count * plan.num_envs * config.learners
    saved = ((resumed.training or {}).get("curriculum"), resumed.step) if resumed else (None, 0)
    curriculum = Curriculum(config.curriculum, config.total_steps, all_envs, notice, *saved)
    source = config.env.with_parameters(curriculum.values)
    envs = source.make(plan.num_envs, seed, first_env, backend.actor_cores.pool)
    league = None
    with ExitStack() as undo, seeded(config.seed):
        undo.enter_context(closing(envs))
        if curriculum.values:  # from now on, the envs' state includes their parameters
            envs.set_parameters(curriculum.values)
        policy.to(backend.device)
        learning = envs
        if config.has_opponents:
            learning, league = with_opponents(config, plan.opponents, envs, policy, backend)
        algo = config.algo.build(policy, learning, backend)
        undo.pop_all()
    return Parts(backend, learning, policy, algo, curriculum, league, envs)
