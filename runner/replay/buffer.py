"""The replay buffer's interface. Kernels or torch operations do the work."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from runner.devices.gpu.interface import Gpu
from runner.devices.philox import Purpose, new_key
from runner.envs.goals import Goals
from runner.errors import InputError, first_line
from runner.extension import native
from runner.ranges import Count, Fraction, NonNegative, Positive, Range, Seed
from runner.replay.arguments import check_goals, number, one_of, rows_of, shape_of, tensor_of
from runner.replay.cpu_kernels import CpuReplay
from runner.replay.storage import (
    Batch,
    Layout,
    Settings,
    Storage,
    StorageName,
    Transitions,
    allocate,
)
from runner.replay.torch_ops import TorchReplay

Alpha = Annotated[float, Range(0, 2)]
Steps = Annotated[int, Range(1, 1000)]


class PrioritizedReplay:
    """A ring buffer that samples by priority (Schaul et al., 2016). See docs/replay.md.

    With `num_envs`, each insert holds whole time steps, ordered `[time * env]`. `goals` switches on
    hindsight replay (Andrychowicz et al., 2017). `memory_budget` is in bytes. `kernels` is False
    for plain torch operations, or else the thread pool or the GPU that runs the kernels.
    """

    def __init__(
        self,
        capacity: int,
        observation_shape: int | Sequence[int],
        action_shape: int | Sequence[int] = (),
        *,
        action_dtype: torch.dtype = torch.int64,
        storage: StorageName = "float32",
        mask_size: int = 0,
        num_envs: int = 1,
        max_batch_size: int = 256,
        alpha: float = 0.6,
        beta: float = 0.4,
        epsilon: float = 1e-6,
        gamma: float = 0.99,
        n_step: int = 1,
        goals: Goals | None = None,
        hindsight: Literal["future", "final"] | None = None,
        hindsight_share: float = 0.8,
        device: str | torch.device = "cpu",
        memory_budget: float | None = None,
        seed: int = 0,
        rank: int = 0,
        kernels: bool | native.Pool | Gpu = True,
    ) -> None:
        self._observation_shape = shape_of("observation_shape", observation_shape)
        self._action_shape = shape_of("action_shape", action_shape)
        envs = number("num_envs", num_envs, Count)
        self._layout = layout = Layout(
            -(-number("capacity", capacity, Count) // envs) * envs,
            envs,
            math.prod(self._observation_shape),
            one_of("storage", str(storage).removeprefix("torch."), get_args(StorageName)),
            math.prod(self._action_shape),
            one_of("action_dtype", action_dtype, (torch.int64, torch.float32)),
            mask_size and number("mask_size", mask_size, Count),
            number("max_batch_size", max_batch_size, Count),
        )
        if goals:
            check_goals(goals, layout.features)
        elif hindsight:
            raise InputError(f"hindsight={hindsight!r} needs goals. Give goals=Goals(...).")
        settings = Settings(
            number("alpha", alpha, Alpha),
            number("epsilon", epsilon, NonNegative),
            number("gamma", gamma, Fraction),
            number("n_step", n_step, Steps),
            goals,
            one_of("hindsight", hindsight, ("future", "final", None)) == "final",
            number("hindsight_share", hindsight_share, Fraction),
        )
        self._initial_beta = number("beta", beta, Fraction)
        self.device = _usable(device)
        key = new_key(number("seed", seed, Seed), Purpose.REPLAY, rank, self.device)
        budget = None if memory_budget is None else number("memory_budget", memory_budget, Positive)
        layout.require_room(self.device, budget)

        self._storage = Storage(**allocate(layout.storage_shapes(), self.device))
        self._outputs = allocate(layout.batch_shapes(), self.device)
        self._inserted = np.zeros((), np.int64)  # a host copy, so `len` need not wait
        self._samplers: dict[tuple[int, bool], tuple[Batch, Callable[[], None]]] = {}
        self._operations = _operations(self._storage, settings, kernels)
        self._storage.key.copy_(key)
        self.clear()
        self.anneal(0)

    def __len__(self) -> int:
        return min(int(self._inserted), self.capacity)

    @property
    def capacity(self) -> int:
        """The requested capacity, rounded up to a multiple of `num_envs`."""
        return self._layout.capacity

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def priorities(self) -> Tensor:
        return self._storage.tree[: len(self)].clone()

    @property
    def rejected(self) -> int:
        """The number of invalid priorities that were ignored. This waits for the device."""
        return int(self._storage.rejected)

    def insert(
        self,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        terminated: Any,
        truncated: Any = None,
        *,
        next_masks: Any = None,
        idle: Any = None,
    ) -> None:
        """Adds a batch of transitions with the largest priority so far. `idle` ones get 0.

        If an episode ends, its `next_observations` row must be its final observation.
        """
        given = (observations, actions, rewards, next_observations, terminated, truncated)
        self.inserting(Transitions(*given, next_masks, idle))()

    def can_sample(self, batch_size: int) -> bool:
        return 1 <= batch_size <= min(len(self), self._layout.max_batch_size)

    def sample(self, batch_size: int) -> Batch:
        """Draws one transition from each of `batch_size` equal strata of the total priority.

        The tensors belong to the buffer, and the next sample overwrites them.
        """
        return self._sample(batch_size, gather=True)

    def sample_indices(self, batch_size: int) -> Tensor:
        return self._sample(batch_size, gather=False).indices

    def update_priorities(self, indices: Any, errors: Any) -> None:
        """Sets priorities to (|error| + epsilon)^alpha. A repeated index keeps the largest."""
        self._prioritise(indices, "errors", errors)

    def set_priorities(self, indices: Any, priorities: Any) -> None:
        """Sets priorities as they are given, without epsilon and alpha."""
        self._prioritise(indices, "priorities", priorities)

    def anneal(self, progress: float) -> None:
        """Moves beta from its initial value to 1 as `progress` goes from 0 to 1."""
        if not progress >= 0:
            raise InputError(f"progress={progress} is not allowed. It goes from 0 to 1.")
        self._storage.beta.fill_(self._initial_beta + (1 - self._initial_beta) * min(progress, 1))

    def clear(self) -> None:
        """Removes all transitions and priorities. Beta and the random state are kept."""
        storage = self._storage
        self._inserted[...] = 0
        for tensor in (storage.tree, storage.inserted, storage.rejected):
            tensor.zero_()
        storage.largest.fill_(1)
        storage.playing.copy_(torch.arange(self._layout.envs, device=self.device))

    def end_episodes(self) -> None:
        """Marks each env's newest transition as truncated."""
        if inserted := int(self._inserted):
            envs = self._layout.envs
            newest = self._storage.ended[(inserted - envs) % self.capacity :][:envs]
            self._storage.playing.add_(envs * (~newest).long())
            newest.fill_(True)

    def state(self) -> dict[str, Tensor]:
        """Returns the buffer's own tensors, which safetensors can save."""
        return vars(self._storage) | {"inserted_on_host": torch.from_numpy(self._inserted)}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Copies in the `state` of a buffer with the same sizes, from any device."""
        own = self.state()
        for name, tensor in own.items():
            given = state.get(name)
            if given is None or (given.shape, given.dtype) != (tensor.shape, tensor.dtype):
                found = "missing" if given is None else f"{given.dtype} {[*given.shape]}"
                raise InputError(
                    f"this state is from another buffer: its {name} is {found}, and this one's is "
                    f"{tensor.dtype} {[*tensor.shape]}. Make the buffer with the same arguments."
                )
        for name, tensor in own.items():
            tensor.copy_(state[name])

    # The next three methods check their arguments once, and return a function to call many times.

    def inserting(self, new: Transitions) -> Callable[[], None]:
        layout, shape = self._layout, tensor_of("rewards", new.rewards).shape
        if len(shape) != 1 or not shape[0] or shape[0] % layout.envs:
            raise InputError(
                f"rewards must have one axis, of a multiple of num_envs={layout.envs}, "
                f"not shape {[*shape]}. A single transition is a batch of one."
            )
        if (new.next_masks is None) == bool(layout.choices):
            raise InputError(
                f"give next_masks if and only if mask_size is above 0. It is {layout.choices}."
            )
        count = shape[0]

        def rows(name: str, dtype: torch.dtype, *row: int) -> Tensor:
            return rows_of(name, getattr(new, name), (count, *row), dtype, self.device)

        def observations(name: str) -> Tensor:
            is_bytes = tensor_of(name, getattr(new, name)).dtype == torch.uint8
            dtype = torch.uint8 if is_bytes else torch.float32
            return rows(name, dtype, *self._observation_shape).view(count, -1)

        transitions = Transitions(
            observations("observations"),
            rows("actions", layout.action_dtype, *self._action_shape).view(count, -1),
            rows("rewards", torch.float32),
            observations("next_observations"),
            terminated := rows("terminated", torch.bool),
            terminated if new.truncated is None else rows("truncated", torch.bool),
            rows("next_masks", torch.bool, layout.choices) if layout.choices else None,
            None if new.idle is None else rows("idle", torch.bool),
        )
        run = self._operations.inserting(transitions)

        def insert() -> None:
            run()
            self._inserted += count

        return insert

    def sampling(self, batch_size: int, gather: bool = True) -> tuple[Batch, Callable[[], None]]:
        if (batch_size, gather) not in self._samplers:
            size, limit = number("batch_size", batch_size, Count), self._layout.max_batch_size
            if size > limit:
                raise InputError(
                    f"batch_size={size} is above max_batch_size={limit}. Give a larger "
                    "max_batch_size when the buffer is made."
                )
            flat = Batch(**{name: tensor[:size] for name, tensor in self._outputs.items()})
            shaped = replace(
                flat,
                observations=flat.observations.view(size, *self._observation_shape),
                next_observations=flat.next_observations.view(size, *self._observation_shape),
                actions=flat.actions.view(size, *self._action_shape),
            )
            self._samplers[size, gather] = shaped, self._operations.sampling(flat, gather)
        return self._samplers[batch_size, gather]

    def prioritising(self, indices: Any, values: Any, name: str = "errors") -> Callable[[], None]:
        shape = tensor_of("indices", indices).shape
        if len(shape) != 1 or not shape[0]:
            raise InputError(f"indices must be a non-empty vector, not of shape {[*shape]}.")
        return self._operations.prioritising(
            rows_of("indices", indices, shape, torch.int64, self.device),
            rows_of(name, values, shape, torch.float32, self.device),
            name == "errors",
        )

    def _sample(self, batch_size: int, gather: bool) -> Batch:
        batch, run = self.sampling(batch_size, gather)
        if len(self) < batch_size:
            raise InputError(
                f"cannot sample {batch_size} transitions from {len(self)}. Insert more first; "
                "can_sample(batch_size) tells when there are enough."
            )
        run()
        return batch

    def _prioritise(self, indices: Any, name: str, values: Any) -> None:
        run, on_host = self.prioritising(indices, values, name), self.device.type == "cpu"
        before = on_host and self.rejected
        run()
        if on_host and (count := self.rejected - before):
            warnings.warn(
                f"{count} of the {name} were ignored: each must be finite, give a priority from 0 "
                "to 1e28, and have the index of a stored transition",
                RuntimeWarning,
                stacklevel=3,
            )


def _operations(
    storage: Storage, settings: Settings, kernels: bool | native.Pool | Gpu
) -> CpuReplay | TorchReplay:
    if kernels is False or (settings.goals and settings.goals.judge):
        return TorchReplay(storage, settings)
    if kernels is not True and not isinstance(kernels, native.Pool):
        from runner.replay.gpu_kernels import GpuReplay

        return GpuReplay(storage, settings, kernels)
    if not storage.tree.is_cpu:
        return TorchReplay(storage, settings)
    return CpuReplay(storage, settings, native.Pool(1) if kernels is True else kernels)


def _usable(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device={device} does not work ({first_line(error)}). Try cpu.") from None
