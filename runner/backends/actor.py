"""Collects rollouts with a copy of the policy, on another device or during the update."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import torch
from torch import Tensor

from runner.backends.steps import Collect
from runner.devices.transfer import Replica, transfer

# Takes the first step's number, fills a rollout, and returns the episode totals.
Collector = Callable[[int], dict[str, float]]
_Bind = Callable[[Collect], Collector]


class Actor:
    """Collects into a rollout of its own, and copies that into the learner's.

    With `overlap`, each call returns the rollout that the previous call started, and starts the
    next. A rollout is therefore exactly one update stale, however long either side takes.
    `on_idle(True)` is called when a rollout ends, so that the learner can use the actor's cores.
    """

    def __init__(
        self,
        step: Collect,
        device: torch.device,
        bind: _Bind,
        overlap: bool,
        on_idle: Callable[[bool], None],
    ) -> None:
        self._target, self._on_idle = step.rollout, on_idle
        self._own = step.rollout.zeros_on(device)
        self._replica = Replica(step.policy, device)
        self._collect = bind(replace(step, policy=self._replica.module, rollout=self._own))
        self._thread = ThreadPoolExecutor(1, "actor") if overlap else None
        self._pending: Future[dict[str, float]] | None = None
        self._started = False

    def __call__(self, first_step: int) -> dict[str, float]:
        if not self._started:  # After a resume, the learner holds the recurrent state.
            transfer([self._own.states], [self._target.states])
            self._started = True
        if self._pending is None:
            self._replica.refresh()
            totals = self._collect(first_step)
        else:
            totals = self._pending.result()
        transfer(self._target.tensors(), self._own.tensors())
        if self._thread is not None:
            self._replica.refresh()
            self._on_idle(False)
            following = first_step + len(self._own.actions)
            self._pending = self._thread.submit(self._collect_and_idle, following)
        return totals

    def _collect_and_idle(self, first_step: int) -> dict[str, float]:
        totals = self._collect(first_step)
        self._on_idle(True)
        return totals

    def wait(self) -> dict[str, float] | None:
        """Waits for the pending rollout, if there is one, and returns its episode totals."""
        return None if self._pending is None else self._pending.result()

    def state(self) -> dict[str, Tensor]:
        """Returns the pending rollout's tensors. Call `wait` first."""
        return {} if self._thread is None else dict(vars(self._own))

    def restore(self, totals: dict[str, float]) -> None:
        """Makes the values that a resume copied into `state` the pending rollout."""
        self._pending, self._started = Future(), True
        self._pending.set_result(totals)

    def close(self) -> None:
        if self._thread is not None:
            self._thread.shutdown()
