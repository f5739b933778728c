"""Chooses, step by step, between the fused kernel and plain torch."""

from collections.abc import Callable
from typing import Literal, ParamSpec

import torch
from torch import Tensor

from runner.backends.eager.collect import EagerCollect
from runner.backends.eager.fit import EagerApply, EagerGradient, EagerOptimise
from runner.backends.fused import bind, verify
from runner.backends.fused.network import NoTwinError
from runner.backends.meters import Meters
from runner.backends.steps import Apply, Collect, Gradient
from runner.devices.cpu import Cores
from runner.envs.batch import Envs
from runner.extension import native
from runner.optim.optimiser import Optimiser
from runner.policies.policy import Size
from runner.policies.scaling import Scaling, moments

BackendName = Literal["auto", "torch", "fused"]
Arguments = ParamSpec("Arguments")


class Backend:
    """Each method binds a step of runner/backends/steps.py, and returns what runs it."""

    def __init__(
        self, wanted: BackendName, device: torch.device, cores: Cores, notice: Callable[[str], None]
    ) -> None:
        self.device = device
        self.meters = Meters()
        self.chosen: dict[str, str] = {}  # "fused" or "torch", by step
        self._cores = cores
        self._notice = notice
        self._may_fuse = wanted != "torch" and device.type == "cpu"
        if wanted != "torch" and not self._may_fuse:
            notice(f"using the torch backend, because the fused one does not run on {device}")

    @staticmethod
    def memory(policy: Size, minibatch_size: int, num_envs: int) -> int:
        """Bytes to fit a policy on either backend: a step may fall back to torch."""
        # Gradient, optimiser state, Muon's scratch, packed weights and the self-check's copies.
        copies = 16 + native.gradient_shards(minibatch_size)
        return 4 * (
            copies * policy.weights + 3 * max(minibatch_size, num_envs) * policy.activations
        )

    @property
    def name(self) -> str:
        names = set(self.chosen.values())
        return names.pop() if len(names) == 1 else "mixed"

    def collect(self, step: Collect) -> Callable[[int], None]:
        engine = self._cores.engine
        return self._choose(
            "collect",
            lambda: bind.collect(step, engine),
            lambda: verify.collect(step, engine),
            lambda: EagerCollect(step),
        )

    def apply(self, step: Apply) -> Callable[[], None]:
        engine = self._cores.engine
        return self._choose(
            bind.name_of(step.function),
            lambda: bind.apply(step, engine),
            lambda: verify.apply(step, engine),
            lambda: EagerApply(step),
        )

    def gradient(self, step: Gradient) -> Callable[[Tensor], None]:
        engine = self._cores.engine
        return self._choose(
            "gradient",
            lambda: bind.gradient(step, engine, self.meters),
            lambda: verify.gradient(step, engine),
            lambda: EagerGradient(step, self.meters),
        )

    def optimise(self, optimiser: Optimiser) -> Callable[[], None]:
        engine = self._cores.engine
        return self._choose(
            "optimise",
            lambda: bind.optimise(optimiser, engine, self.meters),
            lambda: verify.optimise(optimiser, engine),
            lambda: EagerOptimise(optimiser, self.meters),
        )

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
            scaling.absorb(mean, variance, len(observations))

        return run

    def minibatches(self, horizon: int, envs: Envs, size: int) -> Callable[[int], list[Tensor]]:
        """Gives an epoch's indices into `[time * env]`, by the epoch's number.

        The last minibatch may be a shorter one. In a large one, a few neighbouring envs of one time
        stay together: they are independent samples anyway, and their memory is read in one sweep.
        """
        run = max(n for n in (1, 2, 4, 8, 16) if envs.count % n == 0 and n <= max(1, size // 64))
        host = torch.zeros(horizon * envs.count, dtype=torch.int64)
        array, order = host.numpy(), host.to(self.device)
        pieces = [order[first : first + size] for first in range(0, len(order), size)]

        def shuffled(epoch: int) -> list[Tensor]:
            native.shuffle(self._cores.pool, envs.seed, envs.first_index, epoch, run, array)
            order.copy_(host)
            return pieces

        return shuffled

    def _choose(
        self,
        name: str,
        fused: Callable[[], Callable[Arguments, None]],
        check: Callable[[], None],
        eager: Callable[[], Callable[Arguments, None]],
    ) -> Callable[Arguments, None]:
        if self._may_fuse:
            try:
                run = fused()
                check()
            except NoTwinError as reason:
                self._notice(f"the {name} step runs in torch, because {reason}")
            else:
                self.chosen[name] = "fused"
                return self.meters.timed(name, run)
        self.chosen[name] = "torch"
        return self.meters.timed(name, eager())
