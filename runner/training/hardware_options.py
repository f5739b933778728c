"""Chooses a run's devices, threads, precision and instruction set."""

from collections.abc import Callable
from dataclasses import replace

import torch

from runner.devices import placement
from runner.devices.compute import Compute, usable_precision
from runner.devices.cpu import choose_instruction_set
from runner.devices.estimate import Work
from runner.devices.gpu.interface import KINDS
from runner.devices.hardware import Hardware
from runner.devices.limits import fast_cores, usable_cores
from runner.devices.machine import Machine, this_machine
from runner.devices.placement import Placement, candidates, choose, kind
from runner.devices.ranks import ALONE, Ranks
from runner.envs.native import EnvConfig
from runner.errors import InputError
from runner.policies.policy import Policy
from runner.training.build_policy import policy_size
from runner.training.run_config import PlayConfig


def hardware_options(
    config: PlayConfig,
    notice: Callable[[str], None],
    work: Work,
    ranks: Ranks = ALONE,
    keep: str | None = None,
) -> tuple[Hardware, ...]:
    """Returns one option, unless device=fastest. `keep` is a kind of device for `auto` to take."""
    cores = max(1, usable_cores() // ranks.local_count)
    threads = (
        work.useful_threads(cores, fast_cores()) if config.threads == "auto" else config.threads
    )
    if threads > cores:
        notice(f"threads={threads} is more than the {cores} usable cores, which is slower")
    instruction_set = choose_instruction_set(config.instruction_set)

    machine, device = this_machine(), config.device.name
    if config.backend == "fused" and device in ("auto", "fastest"):
        fusing = tuple(name for name in machine.accelerators if kind(name) in KINDS)
        machine = replace(machine, accelerators=fusing)
    listed = [gpu for gpu in placement.GPU_KINDS if gpu in map(kind, machine.accelerators)]
    if keep:
        suited = [gpu for gpu in listed if gpu == keep]
    else:
        suited = [gpu for gpu in listed if work.suits_gpu(gpu, threads, instruction_set)]

    def compute(name: str) -> Compute:
        device = torch.device(name)
        return Compute(device, usable_precision(device, config.precision, notice), config.compile)

    options = []
    for found in _placements(config, machine, ranks, suited):
        for text in found.notices:
            notice(text)
        if device == "auto" and listed and not keep:
            notice(_reason(found.learner, work, suited))
        learner, actor = compute(found.learner), compute(found.actor)
        options.append(
            Hardware(learner, actor, threads, instruction_set, config.overlap, found.collective)
        )
    return tuple(options)


def _reason(learner: str, work: Work, suited: list[str]) -> str:
    amount = f"the networks' {work.flops_per_step / 1e6:.2g} MFLOP for each env step"
    if learner != "cpu":
        why, other = f"{amount} are slow on the CPU", "device=cpu"
    elif suited:
        why, other = "no GPU that suits the run works", "another device="
    else:
        why, other = f"{amount} would not pay for a GPU's launches", "device=gpu"
    return f"device=auto takes {learner}, because {why}. To override that, give {other}"


def _placements(
    config: PlayConfig, machine: Machine, ranks: Ranks, suited: list[str]
) -> list[Placement]:
    if config.device.name == "fastest":
        return candidates(machine, config.inference_device, ranks)
    found = choose(machine, config.device.name, config.inference_device, ranks, suited)
    for name in (found.learner, found.actor):
        if config.backend == "fused" and kind(name) not in ("cpu", *KINDS):
            raise InputError(
                f"backend=fused does not run on {name}. Use the CPU or CUDA, or backend=auto."
            )
    return [found]


def acting_hardware(config: PlayConfig, notice: Callable[[str], None], policy: Policy) -> Hardware:
    """For evaluating a saved policy."""
    flops = 2 * policy_size(config, policy.spaces, config.env.label).forward
    envs, native = config.env.evaluation_envs, isinstance(config.env, EnvConfig)
    work = Work(flops, 0, envs, 0, native, config.backend != "torch")
    return hardware_options(config, notice, work)[0].for_acting()
