"""Replay with the kernels of native/gpu/replay.hpp. Inserts are rare, so they stay in torch."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from runner.devices.gpu.interface import Gpu, Unit
from runner.devices.gpu.launch import Launch, in_turn
from runner.envs.goals import Goals
from runner.replay.storage import Batch, Settings, Storage
from runner.replay.sum_tree import level_sizes
from runner.replay.torch_ops import TorchReplay

UNIT = Unit("replay")


class GpuReplay(TorchReplay):
    def __init__(self, storage: Storage, settings: Settings, gpu: Gpu) -> None:
        super().__init__(storage, settings)
        self._launch, capacity = partial(Launch, gpu, UNIT), self._capacity
        self._ring: dict[str, Tensor | int] = {"inserted": storage.inserted, "capacity": capacity}
        self._offsets = torch.tensor([0, *accumulate(level_sizes(capacity)[:-1])]).to(gpu.device)

    def sampling(self, batch: Batch, gather: bool) -> Callable[[], None]:
        storage, count, floats = self._storage, len(batch.indices), batch.weights.new_zeros
        priorities, least, draws = floats(count), floats(()), floats(count, 2)
        draw = self._launch(
            "draw", count, tree=storage.tree, starts=self._offsets, levels=len(self._offsets),
            key=storage.key, **self._ring, indices=batch.indices, priorities=priorities,
            hindsight_draws=draws,
        )  # fmt: skip
        weigh = self._launch(
            "weigh", count, priorities=priorities, least=least, beta=storage.beta, key=storage.key,
            weights=batch.weights,
        )  # fmt: skip
        steps = (draw, partial(torch.amin, priorities, 0, out=least), weigh)
        return in_turn([*steps, *(self._gathering(batch, draws) if gather else ())])

    def _gathering(self, batch: Batch, draws: Tensor) -> list[Callable[[], object]]:
        storage, settings, indices = self._storage, self._settings, batch.indices
        goal = asdict(settings.goals or Goals(0, 0, 0))
        del goal["judge"]
        lasts = torch.zeros_like(indices)
        shared: dict[str, Tensor | int] = {
            "indices": indices,
            "next_observations": storage.next_observations,
            "item_bytes": storage.observations.element_size(),
            "features": storage.observations.shape[1],
            "lasts": lasts,
            "goals_at": torch.zeros_like(indices),
            **{name: goal.pop(name) for name in ("size", "achieved_at", "desired_at")},
        }
        follow = self._launch(
            "follow", len(indices), **shared, **goal, **self._ring, hindsight_draws=draws,
            **{k: getattr(storage, k) for k in ("rewards", "terminated", "ended", "episodes")},
            **{k: getattr(settings, k) for k in ("n_step", "gamma", "final_goal", "relabelled")},
            envs=self._envs, returns=batch.returns, discounts=batch.discounts,
        )  # fmt: skip
        gather = self._launch(
            "gather", batch.observations.numel(), **shared, observations=storage.observations,
            before=batch.observations, after=batch.next_observations,
        )  # fmt: skip
        actions = partial(torch.index_select, storage.actions, 0, indices, out=batch.actions)
        masks = partial(torch.index_select, storage.next_masks, 0, lasts, out=batch.next_masks)
        return [follow, gather, actions, *([masks] if batch.next_masks.numel() else [])]

    def prioritising(self, indices: Tensor, values: Tensor, errors: bool) -> Callable[[], None]:
        storage, settings, count = self._storage, self._settings, len(indices)
        launch = partial(
            self._launch, indices=indices, priorities=torch.zeros_like(values), tree=storage.tree
        )
        check = launch(
            "check_priorities", count, values=values, errors=errors, alpha=settings.alpha,
            epsilon=settings.epsilon, **self._ring, rejected=storage.rejected,
        )  # fmt: skip
        starts = self._offsets
        refresh = (launch("refresh", count, starts=starts, level=i) for i in range(1, len(starts)))
        return in_turn(
            [check, launch("store_priorities", count, largest=storage.largest), *refresh]
        )
