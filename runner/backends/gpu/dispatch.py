"""Binds steps to one GPU. After any failed self-check, all of them fall back to torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from runner.backends.actor import Collector
from runner.backends.eager.update import apply_on, eager_gradient, run_apply
from runner.backends.fused import verify as host_verify
from runner.backends.fused.kernels import name_of
from runner.backends.fused.patterns import candidate_kernel, kernel_for
from runner.backends.gpu import verify
from runner.backends.gpu.collect import GpuCollect
from runner.backends.gpu.envs import unit_of
from runner.backends.gpu.functions import KERNELS, GpuDraws
from runner.backends.gpu.graphs import GraphedStep
from runner.backends.meters import Meters
from runner.backends.steps import Apply, Bound, Collect, Gradient
from runner.devices.compute import Compute
from runner.devices.gpu.interface import Gpu, GpuError
from runner.devices.gpu.launch import in_turn
from runner.engine.refusal import UnsupportedError
from runner.envs.native import EnvConfig, NativeEnvs
from runner.errors import TrainingError, first_line


class GpuDispatcher:
    def __init__(
        self,
        gpu: Gpu,
        compute: Compute,
        meters: Meters,
        notice: Callable[[str], None],
        chosen: dict[str, str],
    ) -> None:
        self.gpu, self.draws, self.trusted = gpu, GpuDraws(gpu), True
        self.compute = replace(compute, compile=False, padded=compute.precision != "float32")
        self._meters, self._notice, self._chosen = meters, notice, chosen
        self._gpu_steps = set[str]()
        self._checked_env: EnvConfig | None = None  # each evaluation binds the same env again
        self._passes(partial(verify.draws, gpu))
        if self.trusted and compute.compile:
            notice("the fused GPU path replays graphs; compile=true needs backend=torch")

    def require_alive(self, reason: str) -> None:
        """Torch cannot take over on a device that has died."""
        if self.compute.is_dead():
            raise TrainingError(
                f"{self.gpu.device} has stopped working, because {reason}. This process cannot use "
                "it again. Run or resume with backend=torch, which uses none of runner's GPU code."
            )

    def distrust(self, reason: str) -> None:
        self.require_alive(reason)
        self.trusted = False
        self._chosen |= dict.fromkeys(self._gpu_steps, "torch")
        self._notice(
            f"steps on {self.gpu.device} run in torch, with envs on the CPU, because {reason}"
        )

    def collect(self, step: Collect, eager: Callable[[], Collector]) -> Collector | None:
        """`eager` binds the step to torch and the CPU's envs. It is the fallback."""
        if not isinstance(envs := step.envs, NativeEnvs):
            self._notice(f"the env {envs.name} stays on the CPU, because Python steps it")
            return None
        try:
            if envs.why_not_on_gpu:
                raise GpuError(envs.why_not_on_gpu)
            self.gpu.load(unit_of(envs.config))
        except GpuError as reason:
            self._notice(f"the env {envs.name} stays on the CPU, because {reason}")
            return None
        check = partial(verify.envs, envs.config, self.gpu)
        if envs.config != self._checked_env and not self._passes(check):
            return None
        self._checked_env = envs.config
        bound = GpuCollect(step, envs, self.compute, self.gpu)
        graph, fallback = self._graphed(["collect"], bound.run).run, cache(eager)
        self._meters.env_guards.append(bound.fault)
        self._meters.episode_sources.append(step.envs.take_totals)

        def run(first_step: int) -> dict[str, float]:
            if not self.trusted:
                return fallback()(first_step)
            bound.prepare(first_step)
            graph()
            return {}

        return run

    def apply(self, step: Apply) -> Callable[[], None]:
        """A function without a kernel runs as torch operations, which a graph can capture."""
        if candidate_kernel(step) in KERNELS:
            name = name_of(step.function)
            try:
                kernel = partial(KERNELS[kernel_for(step)], gpu=self.gpu)
                on_gpu = partial(apply_on, self.gpu.device, kernel)
                if self._passes(partial(host_verify.apply, step, on_gpu)):
                    return kernel(step)
            except UnsupportedError as reason:
                self._notice(f"the {name} step runs without its kernel, because {reason}")
        return partial(run_apply, step)

    def gradient(self, step: Gradient) -> Callable[[Tensor], None]:
        """Captures one graph for each minibatch size. Each reads its rows from a fixed buffer."""
        eager = eager_gradient(step, self._meters, self.compute)
        graphs: dict[int, tuple[Tensor, Bound]] = {}
        self._mark_fused(["gradient"])

        def run(rows: Tensor) -> None:
            if len(rows) not in graphs:
                buffer = torch.zeros_like(rows)
                graphs[len(rows)] = buffer, self._graphed(["gradient"], partial(eager, buffer))
            buffer, graph = graphs[len(rows)]
            buffer.copy_(rows)
            graph.run()

        return run

    def takes_replay(self, options: dict[str, Any]) -> bool:
        if self._passes(partial(host_verify.replay, options, self.gpu)):
            self._mark_fused(["replay"])
        return self.trusted

    def as_graphs(self, steps: Sequence[Bound]) -> list[Bound]:
        """Merges each run of consecutive device steps into one graph."""
        result: list[Bound] = []
        for on_device, group in groupby(steps, lambda step: step.on_device):
            members = list(group)
            if on_device:
                run = in_turn([self._meters.profiled(step.name, step.run) for step in members])
                members = [self._graphed([step.name for step in members], run)]
            result += members
        return result

    def _graphed(self, members: Sequence[str], run: Callable[[], None]) -> Bound:
        name = members[0] if len(members) == 1 else "update"

        def refuse(reason: str) -> None:
            self._chosen |= dict.fromkeys(members, "torch")
            self._notice(f"the {name} step is not replayed as a graph, because {reason}")

        self._mark_fused(members)
        return Bound(name, GraphedStep(run, self._meters, self, refuse))

    def _mark_fused(self, names: Sequence[str]) -> None:
        self._gpu_steps |= {*names}
        for name in names:
            self._chosen.setdefault(name, "fused" if self.trusted else "torch")

    def _passes(self, check: Callable[[], None]) -> bool:
        try:
            if self.trusted:
                check()
        except (UnsupportedError, GpuError) as reason:
            self.distrust(str(reason))
        except RuntimeError as error:
            self.distrust(f"a kernel failed ({first_line(error)})")
        return self.trusted
