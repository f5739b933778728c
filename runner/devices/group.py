"""Communication between the ranks of a run, through torch.distributed. One rank sends nothing."""

import atexit
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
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
        # gloo comes first, because the ranks need it to agree on whether all can use NCCL.
        with self._communicating("could not reach the other ranks"):
            if not dist.is_initialized():
                dist.init_process_group("gloo", timeout=self._timeout)
                atexit.register(_destroy_group)
            self._gloo = dist.new_group(backend="gloo", timeout=self._timeout)
        self.collective = "gloo"

    def agree_on_collective(self, preferred: str, device: torch.device) -> None:
        if self.ranks.count > 1 and set(self.gather(preferred)) == {"nccl"}:
            with self._communicating("could not start NCCL"):
                self._nccl = dist.new_group(backend="nccl", timeout=self._timeout, device_id=device)
            self.collective = "nccl"

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.ranks.count
        if self.ranks.count > 1:
            with self._communicating():
                dist.all_gather_object(values, value, self._gloo)
        return values

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """Runs `work` on rank 0. Every rank gets its result, or raises its InputError."""
        outcome: Any = None
        if self.ranks.leads:
            try:
                outcome = work()
            except InputError as error:
                outcome = error
        result: Value | InputError = self.gather(outcome)[0]
        if isinstance(result, InputError):
            raise result
        return result

    def average(self, tensor: Tensor) -> None:
        """Averages in place. Every rank gets the same bits."""
        if self.ranks.count > 1:
            self._in_place(tensor, dist.all_reduce)
            tensor.div_(self.ranks.count)

    def maximise(self, tensor: Tensor) -> None:
        """Replaces each value by its maximum over the ranks."""
        if self.ranks.count > 1:
            self._in_place(tensor, partial(dist.all_reduce, op=dist.ReduceOp.MAX))

    def broadcast(self, tensor: Tensor) -> None:
        if self.ranks.count > 1:
            self._in_place(tensor, lambda staged, group: dist.broadcast(staged, 0, group))

    def largest(self, numbers: list[int]) -> list[int]:
        """Returns each number's maximum over the ranks, faster than `gather`."""
        if self.ranks.count == 1:
            return numbers
        shared = torch.tensor(numbers)
        with self._communicating():
            dist.all_reduce(shared, dist.ReduceOp.MAX, self._gloo)
        return shared.tolist()

    def send(self, tensor: Tensor, rank: int) -> None:
        with self._communicating():
            dist.send(tensor, rank, self._gloo)

    def receive(self, tensor: Tensor, rank: int) -> Tensor:
        with self._communicating():
            dist.recv(tensor, rank, self._gloo)
        return tensor

    def pool_moments(self, mean: Tensor, variance: Tensor) -> None:
        """Replaces each rank's moments, of equally many samples, by those of all samples."""
        if self.ranks.count > 1:
            own_mean = mean.clone()
            self.average(mean)
            self.average(variance.add_((own_mean - mean).square()))

    def _in_place(self, tensor: Tensor, collective: Callable[..., object]) -> None:
        with self._communicating():
            if self._nccl is not None and tensor.device.type == "cuda":
                collective(tensor, group=self._nccl)
                return
            staged = tensor.cpu()  # gloo cannot reach MPS memory
            collective(staged, group=self._gloo)
            tensor.copy_(staged)

    @contextmanager
    def _communicating(self, problem: str = "lost contact with another rank") -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            # This drops the source location that gloo's message starts with.
            detail = re.sub(r"^\[\S+\] ", "", str(error).strip()).split(". ")[0].splitlines()[0]
            raise TrainingError(
                f"rank {self.ranks.index} {problem}, which has died or was silent for "
                f"rank_timeout={self._timeout.total_seconds():g} s ({detail})."
            ) from None


def _destroy_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
