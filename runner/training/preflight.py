"""Checks a config against the env and the machine before a run starts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from runner.algos.algorithm import Cost, Task
from runner.devices.compute import Compute, usable_precision
from runner.devices.cpu import choose_instruction_set
from runner.devices.gpu.interface import KINDS
from runner.devices.hardware import Hardware
from runner.devices.limits import require_memory, usable_cores
from runner.devices.machine import this_machine
from runner.devices.placement import Placement, candidates, choose, kind
from runner.devices.ranks import ALONE, Ranks
from runner.envs.batch import Spaces
from runner.errors import InputError
from runner.logging.tensorboard import require_tensorboard
from runner.policies.policy import Policy
from runner.self_play.match import Match
from runner.training.build_policy import policy_size
from runner.training.opponents import check_opponents, evaluation_match, fixed_opponents
from runner.training.run_config import PlayConfig, RunConfig

# With fewer weights, a GPU's launches and copies take longer than the arithmetic.
_SMALL_POLICY = 100_000
_SIZE_KEYS = "env.num_envs, policy.hidden_size, or algo's horizon, minibatch_size or capacity"


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    ranks: Ranks
    num_envs: int  # this rank's share
    options: tuple[Hardware, ...]  # one, unless device=fastest
    cost: Cost
    spaces: Spaces  # the env's, with the algorithm's readout
    opponents: dict[str, Policy | None]  # the fixed ones, by name; None moves at random
    match: Match | None  # of the evaluations


def hardware_options(
    config: PlayConfig, notice: Callable[[str], None], ranks: Ranks = ALONE
) -> tuple[Hardware, ...]:
    cores = max(1, usable_cores() // ranks.local_count)
    threads = cores if config.threads == "auto" else config.threads
    if threads > cores:
        notice(f"threads={threads} is more than the {cores} usable cores, which is slower")
    instruction_set = choose_instruction_set(config.instruction_set)

    def compute(name: str) -> Compute:
        device = torch.device(name)
        return Compute(device, usable_precision(device, config.precision, notice), config.compile)

    options = []
    for placement in _placements(config, ranks):
        for text in placement.notices:
            notice(text)
        learner, actor = compute(placement.learner), compute(placement.actor)
        options.append(
            Hardware(learner, actor, threads, instruction_set, config.overlap, placement.collective)
        )
    return tuple(options)


def _placements(config: PlayConfig, ranks: Ranks) -> list[Placement]:
    machine, device = this_machine(), config.device.name
    if config.backend == "fused" and device in ("auto", "fastest"):
        fusing = tuple(name for name in machine.accelerators if kind(name) in KINDS)
        machine = replace(machine, accelerators=fusing)
    if device == "fastest":
        return candidates(machine, config.inference_device, ranks)
    placement = choose(machine, device, config.inference_device, ranks)
    for name in (placement.learner, placement.actor):
        if config.backend == "fused" and kind(name) not in ("cpu", *KINDS):
            raise InputError(
                f"backend=fused does not run on {name}. Use the CPU or CUDA, or backend=auto."
            )
    return [placement]


def _check_metrics_and_curriculum(config: RunConfig, notice: Callable[[str], None]) -> None:
    evaluates = bool(config.eval.interval)
    known = None if config.has_opponents else config.env.metrics  # games add metrics of their own
    config.metric(config.score).check("score", known, evaluates)
    for name, course in config.curriculum.items():
        course.check(name, config.env, evaluates)
        notice(f"the curriculum sets {name}, and evaluations use {name}={course.evaluated_value}")


def _check_roles(config: RunConfig, spaces: Spaces) -> None:
    roles = f"the agents of {config.env.label} have unequal spaces, so each role gets a network"
    if spaces.roles and hasattr(config.algo.config, "readout"):
        raise InputError(f"{roles}, and only PPO can train those. Use algo=ppo.")
    if spaces.roles and config.policy.scaling.kind == "fixed":
        raise InputError(f"{roles}, and one fixed scaling cannot fit all. Use auto or running.")


def make_plan(config: RunConfig, notice: Callable[[str], None], ranks: Ranks = ALONE) -> Plan:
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
    task = Task(total * agents, spaces, size, goals, ranks.count, config.total_steps)
    task = replace(task, layer_norm=getattr(config.policy.config, "layer_norm", None))
    if hasattr(algo, "check"):
        algo.check(task, notice)
    own = ranks.share(total)
    if total % ranks.count:
        notice(f"env.num_envs={total} becomes {own * ranks.count}, to share it evenly")
    share = replace(task, num_envs=own * agents)
    cost = algo.cost(share) if hasattr(algo, "cost") else Cost(0, 0)
    if config.self_play:
        cost = replace(cost, memory=cost.memory + 4 * size.weights * config.opponents.pool_size)

    options = hardware_options(config, notice, ranks)
    learner, actor = options[0].learner, options[0].actor
    # A second device or an overlapping actor means a second rollout.
    copies = 1 if actor.on_host and learner.on_host and not config.overlap else 2
    require_memory(ranks.local_count * (copies * cost.memory + config.env.memory(own)), _SIZE_KEYS)
    if (free := learner.free_memory()) is not None:
        require_memory(cost.memory, _SIZE_KEYS, free, f"memory on {learner.device}")
    if config.device.name == "auto" and not learner.on_host and size.weights < _SMALL_POLICY:
        notice("a policy this small is often faster on the CPU; device=fastest times both")
    return Plan(
        config, ranks, own, options, cost, spaces, fixed_opponents(config), evaluation_match(config)
    )
