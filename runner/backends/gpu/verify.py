"""Compares each GPU kernel with the CPU on a small input. A mismatch raises UnsupportedError."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from runner.backends.draws import HostDraws
from runner.backends.fused import verify
from runner.backends.gpu.envs import GpuEnvs
from runner.backends.gpu.functions import GpuDraws
from runner.devices.gpu.interface import Gpu
from runner.devices.transfer import CPU
from runner.envs.native import EnvConfig, parameter_defaults
from runner.envs.random_play import Step, random_actions
from runner.errors import InputError
from runner.extension import native

_WORLDS = 70  # more than one block of threads, and not a whole number of blocks
_TIMES, _SHORT_EPISODE = 48, 20
_SEED, _FIRST = 2**40 + 3, 2**31 + 5  # large, so that a lost high bit shows


def draws(gpu: Gpu) -> None:
    def check(on_gpu: bool, generator: torch.Generator) -> dict[str, Tensor]:
        source = GpuDraws(gpu) if on_gpu else HostDraws()
        device = gpu.device if on_gpu else CPU
        order = torch.zeros(3 * _WORLDS, dtype=torch.int64, device=device)
        uniforms, actions = torch.zeros(_WORLDS, device=device), torch.zeros(3, 7, 5, device=device)
        source.shuffle(order, _SEED, _FIRST, 3)(_SEED)
        source.uniforms(uniforms, _SEED, _FIRST)(_SEED)
        source.action_uniforms(actions, _SEED, _FIRST)(_SEED)
        return {"shuffles": order.cpu(), "uniforms": uniforms.cpu(), "actions": actions.cpu()}

    verify.compare("drawing on the CPU", check)


def _shortened(config: EnvConfig) -> EnvConfig:
    """Returns the config with episodes that are short enough to end during the check."""
    if "max_steps" not in parameter_defaults(config.name, config.library):
        return config
    short = replace(config, parameters={**config.parameters, "max_steps": _SHORT_EPISODE})
    try:
        short.kind()
    except InputError:
        return config
    return short


def envs(config: EnvConfig, gpu: Gpu, times: int = _TIMES) -> None:
    """Takes random actions on the CPU, and the same actions on the GPU."""
    config = _shortened(config)

    @cache  # both sides of a check need it
    def on_cpu(seed: int) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        envs = config.make(_WORLDS, _SEED, _FIRST // config.agents, native.Pool(1))
        space, rows, step = envs.spaces.actions, [], Step.zeros(envs)
        random, all_actions = np.random.default_rng(seed), []
        masks = np.zeros((envs.count, space.mask_size), np.bool_)
        if space.masked:
            envs.mask(masks)
        for _ in range(times):
            if space.choices:
                actions = random_actions(space, masks, random)
            else:
                actions = random.uniform(-1.2, 1.2, (envs.count, space.parts)).astype(np.float32)
            all_actions.append(torch.from_numpy(actions))
            step.final_observations[...] = 0
            envs.step(space.for_env(actions), *vars(step).values())
            if space.masked:
                envs.mask(masks)
            rows.append({k: torch.tensor(v) for k, v in (vars(step) | {"masks": masks}).items()})
        results = {name: torch.stack([row[name] for row in rows]) for name in rows[0]}
        return torch.stack(all_actions), results, torch.tensor(envs.state()["totals"])

    def check(on_gpu: bool, generator: torch.Generator) -> dict[str, Tensor]:
        all_actions, expected, totals = on_cpu(generator.initial_seed())
        if not on_gpu:
            return expected | {"the totals": totals}
        host = config.make(_WORLDS, _SEED, _FIRST // config.agents, native.Pool(1))
        gpu_envs, actions = GpuEnvs(host, gpu), all_actions.to(gpu.device)
        results = {name: torch.zeros_like(t).to(gpu.device) for name, t in expected.items()}
        gpu_envs.borrow()
        for t in range(times):
            outputs = {name: column[t] for name, column in results.items()}
            gpu_envs.stepping(actions=actions[t], **outputs)()
        results["observations"][-1].zero_()
        gpu_envs.observing(results["observations"][-1], results["masks"][-1])()
        results = {name: tensor.cpu() for name, tensor in results.items()}
        return results | {"the totals": torch.tensor(host.state()["totals"])}

    verify.compare(f"the env {config.name} on the CPU", check)
