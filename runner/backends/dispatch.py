"""Chooses an implementation for each step: CPU kernels, GPU kernels and graphs, or plain torch."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from torch import Tensor

from runner import reuse
from runner.backends.actor import Collector
from runner.backends.draws import HostDraws
from runner.backends.eager import update
from runner.backends.eager.collect import eager_act, eager_collect
from runner.backends.env_errors import checking_envs
from runner.backends.fused import kernels, patterns, recorded, verify
from runner.backends.meters import Meters
from runner.backends.steps import Act, ActionKey, Apply, Bound, Collect, Differentiate, Gradient
from runner.devices.compute import PLAIN, Compute
from runner.devices.cpu import Cores
from runner.devices.gpu.interface import Gpu, GpuError, find_gpu
from runner.devices.hardware import Hardware
from runner.devices.transfer import CPU
from runner.engine.refusal import UnsupportedError
from runner.errors import TrainingError
from runner.extension import native
from runner.optim.optimiser import Optimiser

if TYPE_CHECKING:
    from runner.backends.gpu.dispatch import GpuDispatcher
    from runner.backends.gpu.functions import GpuDraws

Draws: TypeAlias = "HostDraws | GpuDraws"
BackendName = Literal["auto", "torch", "fused"]
Run = TypeVar("Run")


class Dispatcher:
    def __init__(
        self,
        wanted: BackendName,
        hardware: Hardware,
        cores: Cores,
        meters: Meters,
        notice: Callable[[str], None],
    ) -> None:
        self.chosen: dict[str, str] = {}
        self.torch_on_host = False  # whether any step needs torch's CPU threads
        self.recorded: list[recorded.RecordedStep] = []
        self.trace_seconds = 0.0
        self._wanted, self._hardware, self._learner = wanted, hardware, hardware.learner
        self._cores, self._meters, self._notice = cores, meters, notice
        # Only the networks use bf16 or torch.compile. The other steps are always float32.
        self._float32 = Compute(hardware.learner.device)
        self._checks = 0
        self._gpus: dict[Compute, GpuDispatcher | None] = {}

    def collect(self, step: Collect, engine: native.Engine) -> Collector:
        actor = self._hardware.actor

        def with_host_envs() -> Collector:
            run = self._record(
                "collect",
                actor,
                lambda fall_back: recorded.RecordedCollect(step, engine, fall_back),
                lambda: eager_collect(step, actor, self._notice),
            )

            def collect(first_step: int) -> dict[str, float]:
                with checking_envs(step.envs, step.rollout):
                    run(first_step)
                return step.envs.take_totals()

            return collect

        gpu = self._gpu(actor)
        return (gpu and gpu.collect(step, with_host_envs)) or with_host_envs()

    def act(self, step: Act, engine: native.Engine) -> Callable[[ActionKey, int], None]:
        make = partial(recorded.RecordedAct, step, engine)
        return self._record("opponents", PLAIN, make, lambda: partial(eager_act, step))

    def require_live_gpus(self, reason: str) -> None:
        for gpu in filter(None, self._gpus.values()):
            gpu.require_alive(reason)

    def draws(self) -> Draws:
        gpu = self._gpu(self._learner)
        return gpu.draws if gpu else HostDraws(self._cores.pool)

    def as_graphs(self, steps: list[Bound]) -> list[Bound]:
        gpu = self._gpu(self._learner)
        return gpu.as_graphs(steps) if gpu else steps

    def apply(self, step: Apply) -> Callable[[], None]:
        if gpu := self._gpu(self._learner):
            return gpu.apply(step)
        if step.serial and not self._learner.on_host and self._wanted != "torch":
            return update.apply_on(CPU, partial(self._apply, compute=PLAIN), step)
        return self._apply(step, self._float32)

    def gradient(self, step: Gradient) -> Callable[[Tensor], None]:
        if gpu := self._gpu(self._learner):
            return gpu.gradient(step)
        return self._record(
            "gradient",
            self._learner,
            partial(recorded.RecordedGradient, step, self._cores.engine, self._meters),
            partial(update.eager_gradient, step, self._meters, self._learner, self._notice),
        )

    def differentiate(self, step: Differentiate) -> Callable[[], None]:
        if gpu := self._gpu(self._learner):
            return update.eager_differentiate(step, self._meters, gpu.compute)
        return self._record(
            step.name,
            self._learner,
            partial(recorded.RecordedDifferentiate, step, self._cores.engine, self._meters),
            partial(update.eager_differentiate, step, self._meters, self._learner, self._notice),
        )

    def optimise(self, optimiser: Optimiser) -> Callable[[], None]:
        def checked() -> Callable[[], None]:
            self._check("pattern", partial(patterns.require_plain_optimiser, optimiser))
            self._check("optimise", partial(verify.optimise, optimiser, self._cores.engine))
            return kernels.optimise(optimiser, self._cores.engine, self._meters)

        fused = None if self._gpu(self._learner) else self._fuse("optimise", self._float32, checked)
        return fused or update.eager_optimise(optimiser, self._meters)

    def replay_kernels(self, options: dict[str, Any]) -> native.Pool | Gpu | None:
        gpu = self._gpu(self._learner)
        if options["goals"] and options["goals"].judge:
            if gpu or self._fuses_on(self._learner):
                self._notice(
                    "the replay step runs in torch, because the env's compute_reward is Python"
                )
            # The env's own function must not be given the check's random rows.
            self._check_replay_in_torch(options | {"goals": None, "hindsight": None})
            self._mark("replay", self._learner, fused=False)
            return None
        if gpu and gpu.takes_replay(options):
            return gpu.gpu

        self._check_replay_in_torch(options)

        def checked() -> native.Pool:
            self._check("replay", partial(verify.replay, options))
            return self._cores.pool

        return self._fuse("replay", self._float32, checked)

    def _check_replay_in_torch(self, options: dict[str, Any]) -> None:
        """A device's own torch kernels can be silently wrong, as a scatter on MPS has been."""
        try:
            if not self._learner.on_host:
                verify.replay(options, device=self._learner.device)
        except UnsupportedError:
            raise TrainingError(
                f"the replay buffer gives other samples on {self._learner.device} than on the CPU. "
                "Use device=cpu, or another version of torch."
            ) from None

    def _apply(self, step: Apply, compute: Compute) -> Callable[[], None]:
        def checked() -> Callable[[], None]:
            kernel = self._check(kernels.name_of(step.function), partial(patterns.kernel_for, step))
            bind = partial(kernels.apply, kernel, self._cores.engine)
            self._check(kernel, partial(verify.apply, step, bind))
            return bind(step)

        fused = self._fuse(kernels.name_of(step.function), compute, checked)
        return fused or partial(update.run_apply, step)

    def _check(self, name: str, check: Callable[[], Run]) -> Run:
        """Identical jobs make the same checks in the same order, so only the first runs them."""
        self._checks += 1
        return reuse.once((name, self._checks), check)

    def _gpu(self, compute: Compute) -> "GpuDispatcher | None":
        if compute.on_host or self._wanted == "torch":
            return None
        if compute not in self._gpus:
            from runner.backends.gpu.dispatch import GpuDispatcher  # A CPU run never imports it.

            self._gpus[compute] = None
            try:
                gpu = find_gpu(compute.device)
                if self._hardware.overlap and not self._hardware.actor.on_host:
                    raise GpuError("overlap=true makes two threads use the GPU; switch it off")
                dispatcher = GpuDispatcher(gpu, compute, self._meters, self._notice, self.chosen)
                self._gpus[compute] = dispatcher
            except GpuError as reason:
                self._notice(f"steps on {compute.device} run in torch, because {reason}")
        found = self._gpus[compute]
        return found if found and found.trusted else None

    def _record(
        self,
        name: str,
        compute: Compute,
        make: Callable[[recorded.FallBack], recorded.RecordedStep],
        eager: Callable[[], Callable[..., None]],
    ) -> Callable[..., None]:
        """Puts a step on the engine if possible. It may still fall back to torch during the run."""

        def fall_back(reason: str) -> Callable[..., None]:
            self._notice(f"the {name} step runs in torch from now on, because {reason}")
            self._mark(name, compute, fused=False)
            return eager()

        if step := self._fuse(name, compute, lambda: make(fall_back)):
            self.recorded.append(step)
        return step or eager()

    def _fuse(self, name: str, compute: Compute, make: Callable[[], Run]) -> Run | None:
        """Returns the step that `make` builds, or None if it must run in torch."""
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
