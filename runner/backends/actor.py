"""Collecting with a copy of the policy: on another device, or while the learner fits."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import torch
from torch import Tensor

from runner.backends.steps import Collect
from runner.devices.transfer import Replica, transfer

Play = Callable[[int], dict[str, float]]  # from the first step to the totals of ended episodes


class Actor:
    """Fills the learner's rollout, as the step itself would.

    With `overlap`, each call hands over the rollout that the call before it started, and starts the
    next. So a rollout is exactly one update stale, however long either side takes.
    """

    def __init__(
        self, step: Collect, device: torch.device, bind: Callable[[Collect], Play], overlap: bool
    ) -> None:
        self._target = step.rollout
        self._own = step.rollout.counterpart(device)
        self._replica = Replica(step.policy, device)
        self._play = bind(replace(step, policy=self._replica.module, rollout=self._own))
        self._thread = ThreadPoolExecutor(1, "actor") if overlap else None
        self._ahead: Future[dict[str, float]] | None = None
        self._begun = False

    def __call__(self, first_step: int) -> dict[str, float]:
        if not self._begun:  # a recurrent state goes on from the learner's, as a resume left it
            transfer([self._own.states], [self._target.states])
            self._begun = True
        if self._ahead is None:
            self._replica.refresh()
            totals = self._play(first_step)
        else:
            totals = self._ahead.result()
        transfer(self._target.tensors(), self._own.tensors())
        if self._thread is not None:
            self._replica.refresh()
            self._ahead = self._thread.submit(self._play, first_step + len(self._own.actions))
        return totals

    def settle(self) -> dict[str, float] | None:
        """Waits for the rollout in flight, if there is one, and returns its totals."""
        return None if self._ahead is None else self._ahead.result()

    def state(self) -> dict[str, Tensor]:
        """The live tensors of the rollout in flight. `settle` first."""
        return {} if self._thread is None else dict(vars(self._own))

    def go_on(self, totals: dict[str, float]) -> None:
        """Takes what has been copied into `state` as the rollout in flight."""
        self._ahead, self._begun = Future(), True
        self._ahead.set_result(totals)

    def close(self) -> None:
        if self._thread is not None:
            self._thread.shutdown()
