"""Chooses, step by step, between the CPU's kernels, a GPU's kernels and graphs, and plain torch."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from torch import Tensor

from runner.backends.actor import Play
from runner.backends.draws import Draws, HostDraws
from runner.backends.eager.act import eager_collect
from runner.backends.eager.fit import EagerApply, EagerDifferentiate, EagerGradient, EagerOptimise
from runner.backends.faults import env_faults
from runner.backends.fused import bind, patterns, recorded, verify
from runner.backends.fused.recorded import RecordedStep
from runner.backends.meters import Meters
from runner.backends.steps import Apply, Bound, Collect, Differentiate, Gradient
from runner.devices.compute import PLAIN, Compute
from runner.devices.gpu.find import find_gpu
from runner.devices.gpu.unit import Gpu, GpuError
from runner.devices.transfer import CPU, transfer, zeros
from runner.engine.refusal import UnsupportedError
from runner.extension import native
from runner.optim.optimiser import Optimiser
from runner.replay import PrioritizedReplay

if TYPE_CHECKING:
    from runner.backends.gpu.choice import OnGpu

BackendName = Literal["auto", "torch", "fused"]
Run = TypeVar("Run")


class Chooser:
    def __init__(
        self, wanted: BackendName, meters: Meters, notice: Callable[[str], None], gpu_overlaps: bool
    ) -> None:
        self.chosen: dict[str, str] = {}
        self.torch_on_host = False  # whether any step needs torch's CPU threads
        self.recorded: list[RecordedStep] = []
        self.trace_seconds = 0.0  # to record and check the fused steps
        self._wanted = wanted
        self._meters = meters
        self._notice = notice
        self._gpu_overlaps = gpu_overlaps
        self._gpus: dict[Compute, OnGpu | None] = {}

    def collect(self, step: Collect, compute: Compute, engine: native.Engine) -> Play:
        def on_host() -> Play:
            run = self._record(
                "collect",
                compute,
                lambda leave: recorded.Acting(step, engine, leave),
                lambda: eager_collect(step, compute, self._notice),
            )

            def play(first_step: int) -> dict[str, float]:
                with env_faults(step.envs, step.rollout):
                    run(first_step)
                return step.envs.take_totals()

            return play

        gpu = self._gpu(compute)
        return (gpu and gpu.collect(step, on_host)) or on_host()

    def draws(self, compute: Compute, pool: native.Pool) -> Draws:
        gpu = self._gpu(compute)
        return gpu.draws if gpu else HostDraws(pool)

    def joined(self, steps: list[Bound], compute: Compute) -> list[Bound]:
        """On a GPU, as graphs."""
        if gpu := self._gpu(compute):
            return gpu.joined(steps)
        return steps

    def apply(self, step: Apply, compute: Compute, engine: native.Engine) -> Callable[[], None]:
        if gpu := self._gpu(compute):
            return gpu.apply(step)
        if step.serial and not compute.on_host and self._wanted != "torch":
            return self._round_trip(step, engine)

        def checked() -> Callable[[], None]:
            kernel = patterns.kernel_for(step)
            run = bind.apply(step, kernel, engine)
            verify.apply(step, lambda small: bind.apply(small, kernel, engine))
            return run

        # A function is always in float32, and never compiled.
        fused = self._fuse(bind.name_of(step.function), Compute(compute.device), checked)
        return fused or EagerApply(step)

    def gradient(
        self, step: Gradient, compute: Compute, engine: native.Engine
    ) -> Callable[[Tensor], None]:
        if gpu := self._gpu(compute):
            return gpu.gradient(step)
        return self._record(
            "gradient",
            compute,
            lambda leave: recorded.PolicyGradient(step, engine, self._meters, leave),
            lambda: EagerGradient(step, self._meters, compute, self._notice),
        )

    def differentiate(
        self, step: Differentiate, compute: Compute, engine: native.Engine
    ) -> Callable[[], None]:
        if gpu := self._gpu(compute):
            return EagerDifferentiate(step, self._meters, gpu.compute)
        return self._record(
            step.name,
            compute,
            lambda leave: recorded.Objective(step, engine, self._meters, leave),
            lambda: EagerDifferentiate(step, self._meters, compute, self._notice),
        )

    def replay(
        self, options: dict[str, Any], compute: Compute, pool: native.Pool
    ) -> PrioritizedReplay:
        kernels = self._replay_kernels(options, Compute(compute.device), self._gpu(compute), pool)
        return PrioritizedReplay(**options, device=compute.device, kernels=kernels or False)

    def optimise(
        self, optimiser: Optimiser, compute: Compute, engine: native.Engine
    ) -> Callable[[], None]:
        if self._gpu(compute):
            return EagerOptimise(optimiser, self._meters)

        def checked() -> Callable[[], None]:
            patterns.require_plain_optimiser(optimiser)
            verify.optimise(optimiser, engine)
            return bind.optimise(optimiser, engine, self._meters)

        fused = self._fuse("optimise", Compute(compute.device), checked)
        return fused or EagerOptimise(optimiser, self._meters)

    def _replay_kernels(
        self, options: dict[str, Any], compute: Compute, gpu: "OnGpu | None", pool: native.Pool
    ) -> native.Pool | Gpu | None:
        if options["goals"] and options["goals"].judge:
            if gpu or self._fuses_on(compute):
                self._notice(
                    "the replay step runs in torch, because the env's compute_reward is Python"
                )
            self._mark("replay", compute, fused=False)
            return None
        if gpu and gpu.takes_replay(options):
            return gpu.gpu

        def checked() -> native.Pool:
            verify.replay(options)
            return pool

        return self._fuse("replay", compute, checked)

    def _gpu(self, compute: Compute) -> "OnGpu | None":
        if compute.on_host or self._wanted == "torch":
            return None
        if compute not in self._gpus:
            from runner.backends.gpu.choice import OnGpu  # late: a run on the CPU needs none of it

            self._gpus[compute] = None
            try:
                gpu = find_gpu(compute.device)
                if self._gpu_overlaps:
                    raise GpuError("overlap=true has two threads use the GPU; switch it off")
                self._gpus[compute] = OnGpu(gpu, compute, self._meters, self._notice, self.chosen)
            except GpuError as reason:
                self._notice(f"steps on {compute.device} run in torch, because {reason}")
        found = self._gpus[compute]
        return found if found and found.trusted else None

    def _round_trip(self, step: Apply, engine: native.Engine) -> Callable[[], None]:
        inputs, outputs = (
            {name: zeros(t.shape, t.dtype, CPU, t.device) for name, t in tensors.items()}
            for tensors in (step.inputs, step.outputs)
        )
        on_host = self.apply(replace(step, inputs=inputs, outputs=outputs), PLAIN, engine)

        def run() -> None:
            transfer(inputs.values(), step.inputs.values())
            on_host()
            transfer(step.outputs.values(), outputs.values())

        return run

    def _record(
        self,
        name: str,
        compute: Compute,
        make: Callable[[recorded.Leave], RecordedStep],
        plain: Callable[[], Callable[..., None]],
    ) -> Callable[..., None]:
        """On the engine where it can be. Such a step may still leave for torch during the run."""

        def leave(reason: str) -> Callable[..., None]:
            self._notice(f"the {name} step runs in torch from now on, because {reason}")
            self._mark(name, compute, fused=False)
            return plain()

        if step := self._fuse(name, compute, lambda: make(leave)):
            self.recorded.append(step)
        return step or plain()

    def _fuse(self, name: str, compute: Compute, make: Callable[[], Run]) -> Run | None:
        run, start = None, time.perf_counter()
        if self._fuses_on(compute):
            try:
                run = make()
            except UnsupportedError as reason:
                self._notice(f"the {name} step runs in torch, because {reason}")
        self.trace_seconds += time.perf_counter() - start
        self._mark(name, compute, fused=run is not None)
        if run is not None and compute.precision != "float32":
            self._notice(
                f"the fused CPU path computes in float32; {compute.precision} needs backend=torch"
            )
        if run is not None and compute.compile:
            self._notice("the fused CPU path is not torch code; compile=true needs backend=torch")
        return run

    def _fuses_on(self, compute: Compute) -> bool:
        return self._wanted != "torch" and compute.on_host

    def _mark(self, name: str, compute: Compute, *, fused: bool) -> None:
        self.chosen[name] = self.chosen.get(name, "fused") if fused else "torch"
        self.torch_on_host |= compute.on_host and not fused
