"""Carries out an algorithm's steps: fused or in torch, on the chosen devices and ranks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from runner.backends.actor import Actor, Play
from runner.backends.choice import BackendName, Chooser
from runner.backends.draws import Draws
from runner.backends.fused.bind import name_of
from runner.backends.meters import Meters
from runner.backends.program import Program
from runner.backends.steps import Apply, Bound, Collect, Differentiate, Gradient, Optimise, Step
from runner.devices.cpu import Cores
from runner.devices.group import Group
from runner.devices.hardware import Hardware
from runner.extension import native
from runner.optim.optimiser import Optimiser
from runner.policies.scaling import Scaling, moments, standardise
from runner.policies.size import Size
from runner.replay import PrioritizedReplay


class Backend:
    """Each method binds a step of runner/backends/steps.py, and returns what runs it.

    Over several ranks, each has a share of the envs and of each minibatch, and the steps together
    compute what one rank would on the whole.
    """

    def __init__(
        self,
        wanted: BackendName,
        hardware: Hardware,
        notice: Callable[[str], None],
        group: Group | None = None,
    ) -> None:
        self.hardware, self.wanted = hardware, wanted
        self.device = hardware.learner.device  # where an algorithm keeps its tensors
        self.group = group or Group()
        self.meters = Meters(nvtx=self.device.type == "cuda")
        self.cores = self.actor_cores = Cores(hardware.threads, hardware.instruction_set)
        if hardware.overlap:
            shares = hardware.thread_shares()
            self.cores, self.actor_cores = (Cores(n, hardware.instruction_set) for n in shares)
        self._chooser = Chooser(
            wanted, self.meters, notice, hardware.overlap and not hardware.actor.on_host
        )
        self.actors: list[Actor] = []

    @staticmethod
    def memory(policy: Size, minibatch_size: int, num_envs: int) -> int:
        """Bytes to fit a policy on either backend: a step may fall back to torch."""
        # Gradient, optimiser state, Muon's scratch, packed weights and the self-check's copies.
        copies = 16 + native.gradient_shards(minibatch_size)
        return 4 * (
            copies * policy.weights + 3 * max(minibatch_size, num_envs) * policy.activations
        )

    @property
    def chosen(self) -> dict[str, str]:
        """ "fused" or "torch", by step."""
        return self._chooser.chosen

    @property
    def name(self) -> str:
        names = set(self.chosen.values())
        return names.pop() if len(names) == 1 else "mixed"

    @property
    def trace_seconds(self) -> float:
        """How long it took to record and check the fused steps."""
        return self._chooser.trace_seconds

    def record_again(self) -> None:
        """Records each step on the engine again, and moves one that has changed to torch."""
        for actor in self.actors:  # its thread may be inside a step
            actor.settle()
        for step in self._chooser.recorded:
            step.record_again()

    def release(self) -> None:
        """Once no step will run again: frees their memory without waiting for the collector."""
        while self._chooser.recorded:
            self._chooser.recorded.pop().release()

    def arithmetic(self) -> str:
        """What decides the last bits of the learner's results."""
        hardware = self.hardware
        return str(
            (hardware.learner.model(), hardware.instruction_set, hardware.threads, self.chosen)
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the bound steps inside this."""
        with ExitStack() as stack:
            for compute in dict.fromkeys([self.hardware.actor, self.hardware.learner]):
                stack.enter_context(compute.active())
            stack.enter_context(self.cores.given_to(kernels=not self._chooser.torch_on_host))
            for actor in self.actors:
                stack.callback(actor.close)
            yield
            self.meters.require_sound_envs()

    def collect(self, step: Collect) -> Callable[[int], None]:
        hardware = self.hardware

        def bind(own: Collect) -> Play:
            return self._chooser.collect(own, hardware.actor, self.actor_cores.engine)

        if hardware.actor.device == self.device and not hardware.overlap:
            play = bind(step)
        else:
            play = Actor(step, hardware.actor.device, bind, hardware.overlap)
            self.actors.append(play)
        return self.meters.timed("collect", lambda first: self.meters.episodes.update(play(first)))

    def apply(self, step: Apply) -> Callable[[], None]:
        (bound,) = self._chooser.joined([*self._bind(step)], self.hardware.learner)
        return self.meters.timed(bound.name, bound.run)

    def draws(self) -> Draws:
        """For tensors on the learner's device."""
        return self._chooser.draws(self.hardware.learner, self.cores.pool)

    def gradient(self, step: Gradient) -> Callable[[Tensor], None]:
        run = self._chooser.gradient(step, self.hardware.learner, self.cores.engine)
        return self.meters.timed("gradient", run)

    def optimise(self, optimiser: Optimiser) -> Callable[[], None]:
        return partial(self.repeat(Optimise(optimiser)), 1)

    def repeat(self, *steps: Step) -> Callable[[int], None]:
        """Called with how many times to run them all, in turn."""
        bound = [each for step in steps for each in self._bind(step)]
        return Program(self._chooser.joined(bound, self.hardware.learner), self.meters)

    def replay(self, **options: Any) -> PrioritizedReplay:
        """This rank's buffer, on the learner's device."""
        options |= {"rank": self.group.ranks.index}
        return self._chooser.replay(options, self.hardware.learner, self.cores.pool)

    def _bind(self, step: Step) -> Iterator[Bound]:
        chooser, on = self._chooser, (self.hardware.learner, self.cores.engine)
        match step:
            case Apply():
                yield Bound(name_of(step.function), chooser.apply(step, *on))
            case Differentiate():
                yield Bound(step.name, chooser.differentiate(step, *on))
            case Optimise(optimiser):
                if self.group.ranks.count > 1:
                    average = partial(self.group.average, optimiser.flat.gradients)
                    yield Bound("reduce", average, on_device=False)
                self.meters.guards.append(optimiser.describe_fault)
                yield Bound("optimise", chooser.optimise(optimiser, *on))
            case Bound():
                yield step

    def standardise(self, values: Tensor, mean: Tensor, variance: Tensor) -> Callable[[], None]:
        """In place, over all ranks, from this rank's mean and variance."""
        inputs = {"values": values.view(-1), "mean": mean, "variance": variance}
        apply = self.apply(Apply(standardise, inputs, {"standardised": values.view(-1)}))

        def run() -> None:
            self.group.pool_moments(mean, variance)
            apply()

        return run

    def rescale(self, scaling: Scaling, observations: Tensor) -> Callable[[], None]:
        """Brings running scaling up to date with `[sample, feature]`; other kinds stay put."""
        if not scaling.running:
            return lambda: None
        mean, variance = torch.zeros_like(scaling.offset), torch.zeros_like(scaling.offset)
        measure = self.apply(
            Apply(moments, {"rows": observations}, {"mean": mean, "variance": variance})
        )

        def run() -> None:
            measure()
            self.group.pool_moments(mean, variance)
            scaling.absorb(mean, variance, len(observations) * self.group.ranks.count)

        return run

    def mean_over_ranks(self, scalar: Tensor) -> float:
        """The same on every rank, so that all decide alike. It waits for the device."""
        self.group.average(scalar)
        return scalar.item()
