"""Checks a config against the env and the machine before a run starts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from runner.algos.algorithm import Cost, Task
from runner.devices.estimate import Work
from runner.devices.hardware import Hardware
from runner.devices.limits import require_memory
from runner.devices.ranks import ALONE, Ranks
from runner.envs.batch import Spaces
from runner.envs.native import EnvConfig
from runner.errors import InputError
from runner.logging.tensorboard import require_tensorboard
from runner.policies.policy import Policy
from runner.self_play.match import Match
from runner.training.build_policy import policy_size
from runner.training.hardware_options import hardware_options
from runner.training.opponents import check_opponents, evaluation_match, fixed_opponents
from runner.training.run_config import RunConfig

_SIZE_KEYS = "env.num_envs, policy.hidden_size, or algo's horizon, minibatch_size or capacity"


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    ranks: Ranks
    num_envs: int  # this rank's share
    options: tuple[Hardware, ...]  # one, unless device=fastest
    cost: Cost
    work: Work  # what device=auto chooses by
    spaces: Spaces  # the env's, with the algorithm's readout
    opponents: dict[str, Policy | None]  # the fixed ones, by name; None moves at random
    match: Match | None  # of the evaluations
    recipe: str | None = None  # the device's own, if that has replaced the plain one


def _check_metrics_and_curriculum(config: RunConfig, notice: Callable[[str], None]) -> None:
    evaluates = bool(config.eval.interval)
    known = None if config.has_opponents else config.env.metrics  # games add metrics of their own
    config.metric(config.score).check("score", known, evaluates)
    for name, entry in config.curriculum.items():
        entry.check(name, config.env, evaluates)
    if values := [f"{name}={entry.evaluated_value}" for name, entry in config.curriculum.items()]:
        notice(f"the curriculum sets parameters in training. Evaluations use {', '.join(values)}")


def _check_roles(config: RunConfig, spaces: Spaces) -> None:
    roles = f"the agents of {config.env.label} have unequal spaces, so each role gets a network"
    if spaces.roles and hasattr(config.algo.config, "readout"):
        raise InputError(f"{roles}, and only PPO can train those. Use algo=ppo.")
    if spaces.roles and config.policy.scaling.kind == "fixed":
        raise InputError(f"{roles}, and one fixed scaling cannot fit all. Use auto or running.")


def _work(config: RunConfig, task: Task, cost: Cost) -> Work:
    """An algorithm that gives no cost is taken to learn once from each step, 256 at a time."""
    flops = cost.operations_per_step or 2 * (2 * task.policy.forward + task.policy.backward)
    native, fused = isinstance(config.env, EnvConfig), config.backend != "torch"
    return Work(
        flops, cost.gradient_steps_per_step, task.num_envs, config.total_steps, native, fused
    )


def make_plan(
    config: RunConfig,
    notice: Callable[[str], None],
    ranks: Ranks = ALONE,
    keep_device: str | None = None,
) -> Plan:
    """With `keep_device`, device=auto takes that kind of device again, if it works."""
    spaces, total, algo = config.env.spaces, config.env.num_envs, config.algo.config
    _check_roles(config, spaces)
    if hasattr(algo, "readout"):
        spaces = replace(spaces, actions=replace(spaces.actions, readout=algo.readout(spaces)))
    if config.eval.interval and not config.eval.episodes:
        raise InputError(
            "eval.interval needs eval.episodes above 0. Raise it, or drop the interval."
        )
    if config.log.tensorboard:
        require_tensorboard()
    config.env.check(notice)
    check_opponents(config, total, notice)
    _check_metrics_and_curriculum(config, notice)
    config.policy.scaling.check(spaces.observations.size, notice)
    size = policy_size(config, spaces, config.env.label)
    agents = config.learners
    goals = None if config.has_opponents else config.env.goals
    layer_norm = getattr(config.policy.config, "layer_norm", None)
    task = Task(total * agents, spaces, size, goals, ranks.count, config.total_steps, layer_norm)
    if hasattr(algo, "check"):
        algo.check(task, notice)
    own = ranks.share(total)
    if total % ranks.count:
        notice(f"env.num_envs={total} becomes {own * ranks.count}, to share it evenly")
    share = replace(task, num_envs=own * agents)
    cost = algo.cost(share) if hasattr(algo, "cost") else Cost(0, 0)
    if config.self_play:
        cost = replace(cost, memory=cost.memory + 4 * size.weights * config.opponents.pool_size)

    work = _work(config, share, cost)
    options = hardware_options(config, notice, work, ranks, keep_device)
    learner, actor = options[0].learner, options[0].actor
    # A second device or an overlapping actor means a second rollout.
    copies = 1 if actor.on_host and learner.on_host and not config.overlap else 2
    require_memory(ranks.local_count * (copies * cost.memory + config.env.memory(own)), _SIZE_KEYS)
    if (free := learner.free_memory()) is not None:
        require_memory(cost.memory, _SIZE_KEYS, free, f"memory on {learner.device}")
    opponents, match = fixed_opponents(config), evaluation_match(config)
    return Plan(config, ranks, own, options, cost, work, spaces, opponents, match)
