"""Each GPU kernel beside the plain path, on a small input. A mismatch raises `UnsupportedError`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from runner.backends.draws import Draws, HostDraws
from runner.backends.fused import verify
from runner.backends.gpu.envs import GpuEnvs
from runner.backends.gpu.functions import GpuDraws
from runner.backends.steps import Apply
from runner.devices.gpu.unit import Gpu
from runner.devices.transfer import CPU, transfer
from runner.envs.native import EnvConfig, parameter_defaults
from runner.envs.random_play import Step, random_actions
from runner.errors import InputError
from runner.extension import native

_WORLDS = 70  # more than a block of threads, and no whole number of them
_TIMES, _SHORT_EPISODE = 48, 20
_SEED, _FIRST = 2**40 + 3, 2**31 + 5  # so that no bit of either is lost unseen


def draws(gpu: Gpu) -> None:
    def trial(on_gpu: bool, generator: torch.Generator) -> dict[str, Tensor]:
        side: Draws = GpuDraws(gpu) if on_gpu else HostDraws()
        device = gpu.device if on_gpu else CPU
        order = torch.zeros(3 * _WORLDS, dtype=torch.int64, device=device)
        lots, actions = (torch.zeros(shape, device=device) for shape in ([_WORLDS], [3, 7, 5]))
        side.shuffle(order, _SEED, _FIRST, 3)(_SEED)
        side.uniforms(lots, _SEED, _FIRST)(_SEED)
        side.action_uniforms(actions, _SEED, _FIRST)(_SEED)
        return {"the order": order.cpu(), "the lots": lots.cpu(), "the actions": actions.cpu()}

    verify.compare("drawing on the CPU", trial)


def apply(step: Apply, make: Callable[[Apply, Gpu], Callable[[], None]], gpu: Gpu) -> None:
    def bind(small: Apply) -> Callable[[], None]:
        inputs, outputs = (
            {name: tensor.to(gpu.device) for name, tensor in group.items()}
            for group in (small.inputs, small.outputs)
        )
        kernel = make(replace(small, inputs=inputs, outputs=outputs), gpu)

        def run() -> None:
            kernel()
            transfer(small.outputs.values(), outputs.values())

        return run

    verify.apply(step, bind)


def _shortened(config: EnvConfig) -> EnvConfig:
    """So that episodes end within the trial."""
    if "max_steps" not in parameter_defaults(config.name, config.library):
        return config
    short = replace(config, parameters={**config.parameters, "max_steps": _SHORT_EPISODE})
    try:
        short.kind()
    except InputError:
        return config
    return short


def envs(config: EnvConfig, gpu: Gpu, times: int = _TIMES) -> None:
    """The CPU plays at random, and the GPU is given the same actions."""
    config = _shortened(config)

    @cache  # both sides of a trial need it
    def on_cpu(seed: int) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """The actions, what the steps gave, and the totals."""
        envs = config.make(_WORLDS, _SEED, _FIRST // config.agents, native.Pool(1))
        space, rows, step = envs.spaces.actions, [], Step.zeros(envs)
        random, played = np.random.default_rng(seed), []
        masks = np.zeros((envs.count, space.mask_size), np.bool_)
        if space.masked:
            envs.mask(masks)
        for _ in range(times):
            if space.choices:
                actions = random_actions(space, masks, random)
            else:
                actions = random.uniform(-1.2, 1.2, (envs.count, space.parts)).astype(np.float32)
            played.append(torch.from_numpy(actions))
            step.final_observations[...] = 0
            envs.step(space.for_env(actions), *vars(step).values())
            if space.masked:
                envs.mask(masks)
            rows.append({k: torch.tensor(v) for k, v in (vars(step) | {"masks": masks}).items()})
        results = {name: torch.stack([row[name] for row in rows]) for name in rows[0]}
        return torch.stack(played), results, torch.tensor(envs.state()["totals"])

    def trial(on_gpu: bool, generator: torch.Generator) -> dict[str, Tensor]:
        played, expected, totals = on_cpu(generator.initial_seed())
        if not on_gpu:
            return expected | {"the totals": totals}
        host = config.make(_WORLDS, _SEED, _FIRST // config.agents, native.Pool(1))
        there, actions = GpuEnvs(host, gpu), played.to(gpu.device)
        results = {name: torch.zeros_like(t).to(gpu.device) for name, t in expected.items()}
        there.borrow()
        for t in range(times):
            there.stepping(
                actions=actions[t], **{name: rows[t] for name, rows in results.items()}
            )()
        results["observations"][-1].zero_()
        there.observing(results["observations"][-1], results["masks"][-1])()
        results = {name: tensor.cpu() for name, tensor in results.items()}
        return results | {"the totals": torch.tensor(host.state()["totals"])}

    verify.compare(f"the env {config.name} on the CPU", trial)
