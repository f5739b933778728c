"""The interface through which an algorithm runs its steps on the chosen devices and ranks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from runner.backends.actor import Actor
from runner.backends.dispatch import BackendName, Dispatcher, Draws
from runner.backends.fused.kernels import name_of
from runner.backends.meters import Meters
from runner.backends.program import Program
from runner.backends.steps import (
    Act,
    ActionKey,
    Apply,
    Bound,
    Collect,
    Differentiate,
    Gradient,
    Optimise,
    Step,
)
from runner.devices.cpu import Cores
from runner.devices.group import Group
from runner.devices.hardware import Hardware
from runner.errors import TrainingError, first_line
from runner.extension import native
from runner.optim.optimiser import Optimiser
from runner.policies.scaling import Scaling, moments, standardise
from runner.policies.size import Size
from runner.replay import PrioritizedReplay

_SLOW_MUON_FLOPS = 1e10  # in one optimiser step, which then takes a CPU core 0.1 s or more


class Backend:
    """Each method binds a step of steps.py to its tensors, and returns a function that runs it.

    With several ranks, each has a share of the envs and of each minibatch. Together they compute
    what one rank would compute on all the data.
    """

    def __init__(
        self,
        wanted: BackendName,
        hardware: Hardware,
        notice: Callable[[str], None],
        group: Group | None = None,
    ) -> None:
        self.hardware, self.wanted, self._notice = hardware, wanted, notice
        self.device = hardware.learner.device  # where an algorithm keeps its tensors
        self.group = group or Group()
        self.meters = Meters(nvtx=self.device.type == "cuda")
        self.cores = self.actor_cores = Cores(hardware.threads, hardware.instruction_set)
        if hardware.overlap:
            learner, actor = hardware.thread_shares()
            self.cores = Cores(learner, hardware.instruction_set, spare=hardware.threads - learner)
            self.actor_cores = Cores(actor, hardware.instruction_set)
        self._dispatcher = Dispatcher(wanted, hardware, self.cores, self.meters, notice)
        self.chosen = self._dispatcher.chosen  # "fused" or "torch", by the step's name
        self.actors: list[Actor] = []

    @staticmethod
    def memory(policy: Size, minibatch_size: int, num_envs: int) -> int:
        """Returns the bytes needed to train a policy, even if a step falls back to torch."""
        # These are the gradient, optimiser state, Muon's scratch, packed weights and self-checks.
        copies = 16 + native.gradient_shards(minibatch_size)
        return 4 * (
            copies * policy.weights + 3 * max(minibatch_size, num_envs) * policy.activations
        )

    @property
    def name(self) -> str:
        names = set(self.chosen.values())
        return names.pop() if len(names) == 1 else "mixed"

    @property
    def trace_seconds(self) -> float:
        return self._dispatcher.trace_seconds

    def record_again(self) -> None:
        """Moves to torch any engine step whose Python has changed unnoticed."""
        for actor in self.actors:  # Its thread may be inside a step.
            actor.wait()
        for step in self._dispatcher.recorded:
            step.record_again()

    def release(self) -> None:
        """Frees the engine's memory without waiting for the GC. No step can run afterwards."""
        while self._dispatcher.recorded:
            self._dispatcher.recorded.pop().release()

    def arithmetic(self) -> str:
        """Describes everything that affects how the learner's results are rounded."""
        hardware, model = self.hardware, self.hardware.learner.model()
        return str((model, hardware.instruction_set, hardware.threads, self.chosen))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Sets up the devices and threads. Run the bound steps inside this block."""
        with ExitStack() as stack:
            for compute in dict.fromkeys([self.hardware.actor, self.hardware.learner]):
                stack.enter_context(compute.active())
            stack.enter_context(self.cores.given_to(kernels=not self._dispatcher.torch_on_host))
            for actor in self.actors:
                stack.callback(actor.close)
            try:
                yield
            except native.CheckError as error:
                advice = "With backend=torch, the error shows the values."
                raise TrainingError(f"{error}. {advice}") from None
            except RuntimeError as error:
                self._dispatcher.require_live_gpus(f"a kernel failed ({first_line(error)})")
                raise
            self.meters.check_envs()

    def collect(self, step: Collect) -> Callable[[int], None]:
        device, overlap = self.hardware.actor.device, self.hardware.overlap
        bind = partial(self._dispatcher.collect, engine=self.actor_cores.engine)
        if device == self.device and not overlap:
            run = bind(step)
        else:
            run = Actor(step, device, bind, overlap, self.cores.use_spare)
            self.actors.append(run)
        return self.meters.timed("collect", lambda first: self.meters.episodes.update(run(first)))

    def act(self, step: Act) -> Callable[[ActionKey, int], None]:
        """Binds an opponent's action selection. It runs inside a rollout, and is timed with it."""
        return self._dispatcher.act(step, self.actor_cores.engine)

    def apply(self, step: Apply) -> Callable[[], None]:
        (bound,) = self._dispatcher.as_graphs([*self._bind(step)])
        return self.meters.timed(bound.name, bound.run)

    def draws(self) -> Draws:
        return self._dispatcher.draws()

    def gradient(self, step: Gradient) -> Callable[[Tensor], None]:
        return self.meters.timed("gradient", self._dispatcher.gradient(step))

    def optimise(self, optimiser: Optimiser) -> Callable[[], None]:
        return partial(self.repeat(Optimise(optimiser)), 1)

    def repeat(self, *steps: Step) -> Callable[[int], None]:
        """Returns a function that runs the steps in order, a given number of times.

        A step may be listed more than once.
        """
        distinct = {id(step): step for step in steps}
        bound_once = {key: [*self._bind(step)] for key, step in distinct.items()}
        bound = [each for step in steps for each in bound_once[id(step)]]
        return Program(self._dispatcher.as_graphs(bound), self.meters)

    def replay(self, **options: Any) -> PrioritizedReplay:
        options["rank"] = self.group.ranks.index
        kernels = self._dispatcher.replay_kernels(options) or False
        return PrioritizedReplay(**options, device=self.device, kernels=kernels)

    def _bind(self, step: Step) -> Iterator[Bound]:
        match step:
            case Apply():
                yield Bound(name_of(step.function), self._dispatcher.apply(step))
            case Differentiate():
                yield Bound(step.name, self._dispatcher.differentiate(step))
            case Optimise(optimiser):
                self._note_slow_muon(optimiser)
                if self.group.ranks.count > 1:
                    average = partial(self.group.average, optimiser.flat.gradients)
                    yield Bound("reduce", average, on_device=False)
                self.meters.guards.append(optimiser.describe_fault)
                yield Bound("optimise", self._dispatcher.optimise(optimiser))
            case Bound():
                yield step

    def _note_slow_muon(self, optimiser: Optimiser) -> None:
        if self.hardware.learner.on_host and (flops := optimiser.muon_flops()) > _SLOW_MUON_FLOPS:
            self._notice(
                f"Muon needs {flops / 1e9:,.0f} GFLOP in each gradient step of a network this "
                "wide, which is slow on a CPU. Adam is much faster: set algo.optimiser.name=adam"
            )

    def standardise(self, values: Tensor, mean: Tensor, variance: Tensor) -> Callable[[], None]:
        """Binds a step that standardises `values` in place, by the moments of all ranks."""
        inputs = {"values": values.view(-1), "mean": mean, "variance": variance}
        apply = self.apply(Apply(standardise, inputs, {"standardised": values.view(-1)}))

        def run() -> None:
            self.group.pool_moments(mean, variance)
            apply()

        return run

    def rescale(self, scaling: Scaling, observations: Tensor) -> Callable[[], None]:
        """Binds a step that updates a running scaling from `[sample, feature]` observations."""
        if not scaling.running:
            return lambda: None
        mean, variance = torch.zeros_like(scaling.offset), torch.zeros_like(scaling.offset)
        outputs = {"mean": mean, "variance": variance}
        measure = self.apply(Apply(moments, {"rows": observations}, outputs))

        def run() -> None:
            measure()
            self.group.pool_moments(mean, variance)
            scaling.add_moments(mean, variance, len(observations) * self.group.ranks.count)

        return run

    def mean_over_ranks(self, scalar: Tensor) -> float:
        """Averages a scalar over the ranks. This waits for the device."""
        self.group.average(scalar)
        return scalar.item()
