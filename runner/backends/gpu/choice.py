"""Binds steps to one GPU, for as long as all that it has done has matched the plain path."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from runner.backends.actor import Play
from runner.backends.eager.fit import EagerApply, EagerGradient
from runner.backends.fused import verify as host_verify
from runner.backends.fused.bind import name_of
from runner.backends.fused.patterns import kernel_for, may_have_kernel
from runner.backends.gpu import verify
from runner.backends.gpu.collect import GpuCollect
from runner.backends.gpu.envs import unit_of
from runner.backends.gpu.functions import KERNELS, GpuDraws
from runner.backends.gpu.graphs import Replayed
from runner.backends.meters import Meters
from runner.backends.steps import Apply, Bound, Collect, Gradient
from runner.devices.compute import Compute
from runner.devices.gpu.launch import in_turn
from runner.devices.gpu.unit import Gpu, GpuError
from runner.engine.refusal import UnsupportedError
from runner.envs.native import EnvConfig, NativeEnvs
from runner.errors import first_line


class OnGpu:
    """Meets `Judge`. It marks in `chosen` the steps that it takes, and those that it gives up."""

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
        self._taken = set[str]()
        self._passed: EnvConfig | None = None  # an evaluation binds the same env again and again
        self._passes(partial(verify.draws, gpu))
        if self.trusted and compute.compile:
            notice("the fused GPU path replays graphs; compile=true needs backend=torch")

    def distrust(self, reason: str) -> None:
        self.trusted = False
        self._chosen |= dict.fromkeys(self._taken, "torch")
        self._notice(
            f"steps on {self.gpu.device} run in torch, with envs on the CPU, because {reason}"
        )

    def collect(self, step: Collect, plain: Callable[[], Play]) -> Play | None:
        """`plain` binds the step to torch and the CPU's envs."""
        if not (bound := self._collector(step)):
            return None
        play, fallback = self._replayed("collect", ["collect"], bound.play), cache(plain)
        self._meters.env_guards.append(bound.fault)
        self._meters.tallies.append(step.envs.take_totals)

        def run(first_step: int) -> dict[str, float]:
            if not self.trusted:
                return fallback()(first_step)
            bound.prepare(first_step)
            play()
            return {}

        return run

    def _collector(self, step: Collect) -> GpuCollect | None:
        if not isinstance(envs := step.envs, NativeEnvs):
            self._notice(f"the env {envs.name} stays on the CPU, because Python steps it")
            return None
        try:
            self.gpu.load(unit_of(envs.config))
        except GpuError as reason:
            self._notice(f"the env {envs.name} stays on the CPU, because {reason}")
            return None
        if envs.config != self._passed and not self._passes(
            partial(verify.envs, envs.config, self.gpu)
        ):
            return None
        self._passed = envs.config
        return GpuCollect(step, envs, self.compute, self.gpu)

    def apply(self, step: Apply) -> Callable[[], None]:
        """A function without a kernel is torch's operations, to be captured like any others."""
        if may_have_kernel(step) in KERNELS:
            name = name_of(step.function)
            try:
                kernel = KERNELS[kernel_for(step)]
                if self._passes(partial(verify.apply, step, kernel, self.gpu)):
                    return kernel(step, self.gpu)
            except UnsupportedError as reason:
                self._notice(f"the {name} step runs without its kernel, because {reason}")
        return EagerApply(step)

    def gradient(self, step: Gradient) -> Callable[[Tensor], None]:
        """A graph for each length of minibatch, which reads the rows from a buffer of its own."""
        plain = EagerGradient(step, self._meters, self.compute)
        graphs: dict[int, tuple[Tensor, Replayed]] = {}
        self._take(["gradient"])

        def run(rows: Tensor) -> None:
            if len(rows) not in graphs:
                own = torch.zeros_like(rows)
                graphs[len(rows)] = (
                    own,
                    self._replayed("gradient", ["gradient"], partial(plain, own)),
                )
            own, graph = graphs[len(rows)]
            own.copy_(rows)
            graph()

        return run

    def takes_replay(self, options: dict[str, Any]) -> bool:
        if self._passes(partial(host_verify.replay, options, self.gpu)):
            self._take(["replay"])
        return self.trusted

    def joined(self, steps: Sequence[Bound]) -> list[Bound]:
        """Steps that follow each other on the device become one graph."""
        result: list[Bound] = []
        for on_device, group in groupby(steps, lambda step: step.on_device):
            members = list(group)
            result += [self._as_graph(members)] if on_device else members
        return result

    def _as_graph(self, steps: Sequence[Bound]) -> Bound:
        names = [step.name for step in steps]
        name = names[0] if len(names) == 1 else "update"
        run = in_turn([self._meters.ranged(step.name, step.run) for step in steps])
        return Bound(name, self._replayed(name, names, run))

    def _replayed(self, name: str, members: Sequence[str], run: Callable[[], None]) -> Replayed:
        def refuse(reason: str) -> None:
            self._chosen |= dict.fromkeys(members, "torch")
            self._notice(f"the {name} step is not replayed as a graph, because {reason}")

        self._take(members)
        return Replayed(run, self.gpu, self._meters, self, refuse)

    def _take(self, names: Sequence[str]) -> None:
        self._taken |= {*names}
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
