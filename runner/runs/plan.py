"""Holds a config against the env and the machine, so that no run starts that cannot go on."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from runner.algos.algorithm import Cost
from runner.backends.backend import Backend
from runner.devices.choose import choose_device
from runner.devices.cpu import Cores, choose_instruction_set
from runner.devices.limits import require_memory, usable_cores
from runner.errors import InputError
from runner.runs.config import RunConfig


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    threads: int
    instruction_set: str

    def start(self, config: RunConfig, notice: Callable[[str], None]) -> tuple[Cores, Backend]:
        cores = Cores(self.threads, self.instruction_set)
        return cores, Backend(config.backend, self.device, cores, notice)


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    hardware: Hardware
    cost: Cost


def choose_hardware(config: RunConfig, notice: Callable[[str], None]) -> Hardware:
    name = config.device.name
    # The fused backend runs on the CPU alone, so to ask for it is to ask for the CPU.
    device = choose_device("cpu" if (config.backend, name) == ("fused", "auto") else name, notice)
    if config.backend == "fused" and device.type != "cpu":
        raise InputError(f"backend=fused does not run on {device}. Use device=cpu or backend=auto.")
    cores = usable_cores()
    threads = cores if config.threads == "auto" else config.threads
    if threads > cores:
        notice(f"threads={threads} is more than the {cores} usable cores, which is slower")
    return Hardware(device, threads, choose_instruction_set(config.instruction_set))


def make_plan(config: RunConfig, notice: Callable[[str], None]) -> Plan:
    spaces, num_envs = config.env.spaces(), config.env.num_envs
    config.policy.config.check(spaces)
    config.algo.config.check(num_envs)
    cost: Cost = config.algo.config.cost(num_envs, spaces, config.policy.config.size(spaces))
    require_memory(
        cost.memory + config.env.memory(),
        "env.num_envs, algo.horizon, algo.minibatch_size or policy.hidden_size",
    )
    return Plan(config, choose_hardware(config, notice), cost)
