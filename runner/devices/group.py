"""The ranks of one run, on torch.distributed. With one rank, nothing is sent."""

import atexit
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from runner.devices.ranks import ALONE, Ranks
from runner.errors import InputError, TrainingError

Value = TypeVar("Value")


class Group:
    """Every rank must make the same calls in the same order."""

    def __init__(self, ranks: Ranks = ALONE, timeout: float = 60) -> None:
        self.ranks = ranks
        self.collective: str | None = None
        self._timeout = timedelta(seconds=timeout)
        self._gloo: Any = None
        self._nccl: Any = None
        if ranks.count == 1:
            return
        # Always gloo first: the ranks need it to agree on whether all of them can use NCCL.
        with self._contact("could not reach the other ranks"):
            if not dist.is_initialized():
                dist.init_process_group("gloo", timeout=self._timeout)
                atexit.register(_leave)
            self._gloo = dist.new_group(backend="gloo", timeout=self._timeout)
        self.collective = "gloo"

    def agree_on_collective(self, wish: str, device: torch.device) -> None:
        if self.ranks.count > 1 and set(self.gather(wish)) == {"nccl"}:
            with self._contact("could not start NCCL"):
                self._nccl = dist.new_group(backend="nccl", timeout=self._timeout, device_id=device)
            self.collective = "nccl"

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in their order."""
        values = [value] * self.ranks.count
        if self.ranks.count > 1:
            with self._contact():
                dist.all_gather_object(values, value, self._gloo)
        return values

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """The leader does the work, and every rank gets its result, or its InputError."""
        outcome: Value | InputError | None = None
        if self.ranks.leads:
            try:
                outcome = work()
            except InputError as error:
                outcome = error
        shared: Any = self.gather(outcome)[0]
        if isinstance(shared, InputError):
            raise shared
        result: Value = shared
        return result

    def average(self, tensor: Tensor) -> None:
        """In place, with the same bits on every rank."""
        if self.ranks.count > 1:
            self._in_place(tensor, dist.all_reduce)
            tensor.div_(self.ranks.count)

    def broadcast(self, tensor: Tensor) -> None:
        """In place, from the leader."""
        if self.ranks.count > 1:
            self._in_place(tensor, lambda staged, group: dist.broadcast(staged, 0, group))

    def largest(self, numbers: list[int]) -> list[int]:
        """Of each, over the ranks. Far cheaper than `gather`."""
        if self.ranks.count == 1:
            return numbers
        shared = torch.tensor(numbers)
        with self._contact():
            dist.all_reduce(shared, dist.ReduceOp.MAX, self._gloo)
        return shared.tolist()

    def send(self, tensor: Tensor, rank: int) -> None:
        """From the host's memory to one rank, which must `receive` it. The others take no part."""
        with self._contact():
            dist.send(tensor, rank, self._gloo)

    def receive(self, tensor: Tensor, rank: int) -> Tensor:
        with self._contact():
            dist.recv(tensor, rank, self._gloo)
        return tensor

    def pool_moments(self, mean: Tensor, variance: Tensor) -> None:
        """In place: from each rank's moments, of equally many samples, to those of all samples."""
        if self.ranks.count > 1:
            own_mean = mean.clone()
            self.average(mean)
            self.average(variance.add_((own_mean - mean).square()))

    def _in_place(self, tensor: Tensor, collective: Callable[..., object]) -> None:
        with self._contact():
            if self._nccl is not None and tensor.device.type == "cuda":
                collective(tensor, group=self._nccl)
                return
            staged = tensor.cpu()  # gloo cannot reach MPS memory
            collective(staged, group=self._gloo)
            tensor.copy_(staged)

    @contextmanager
    def _contact(self, problem: str = "lost contact with another rank") -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            # Without the place in gloo's source that the message starts with.
            detail = re.sub(r"^\[\S+\] ", "", str(error).strip()).split(". ")[0].splitlines()[0]
            raise TrainingError(
                f"rank {self.ranks.index} {problem}, which has died or was silent for "
                f"rank_timeout={self._timeout.total_seconds():g} s ({detail})."
            ) from None


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
