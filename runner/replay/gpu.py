"""Replay by the kernels of native/gpu/replay.hpp. An insert, which is rare, stays tensor code."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from runner.devices.gpu.launch import Launch, in_turn
from runner.devices.gpu.unit import Gpu, Unit
from runner.envs.goals import Goals
from runner.replay.storage import Batch, Rules, Storage, Transitions
from runner.replay.tensors import TensorReplay
from runner.replay.tree import level_sizes

UNIT = Unit("replay")


class GpuReplay:
    """Meets `Operations`."""

    def __init__(self, storage: Storage, rules: Rules, gpu: Gpu) -> None:
        self._storage, self._rules, self._launch = storage, rules, partial(Launch, gpu, UNIT)
        capacity = len(storage.rewards)
        self._fill: dict[str, Tensor | int] = {"inserted": storage.inserted, "capacity": capacity}
        self._starts = torch.tensor([0, *accumulate(level_sizes(capacity)[:-1])]).to(gpu.device)

    def inserting(self, new: Transitions) -> Callable[[], None]:
        return TensorReplay(self._storage, self._rules).inserting(new)

    def sampling(self, batch: Batch, gather: bool) -> Callable[[], None]:
        storage, count, floats = self._storage, len(batch.indices), batch.weights.new_zeros
        priorities, least, lots = floats(count), floats(()), floats(count, 2)
        draw = self._launch(
            "draw", count, tree=storage.tree, starts=self._starts, levels=len(self._starts),
            key=storage.key, **self._fill, indices=batch.indices, priorities=priorities, lots=lots,
        )  # fmt: skip
        weigh = self._launch(
            "weigh", count, priorities=priorities, least=least, beta=storage.beta, key=storage.key,
            weights=batch.weights,
        )  # fmt: skip
        steps: list[Callable[[], object]] = [
            draw,
            partial(torch.amin, priorities, 0, out=least),
            weigh,
        ]
        return in_turn(steps + self._gathering(batch, lots) if gather else steps)

    def _gathering(self, batch: Batch, lots: Tensor) -> list[Callable[[], object]]:
        storage, rules, indices = self._storage, self._rules, batch.indices
        goal = asdict(rules.goals or Goals(0, 0, 0))
        del goal["judge"]
        lasts = torch.zeros_like(indices)
        both: dict[str, Tensor | int] = {
            "indices": indices,
            "next_observations": storage.next_observations,
            "item_bytes": storage.observations.element_size(),
            "features": storage.observations.shape[1],
            "lasts": lasts,
            "goals_at": torch.zeros_like(indices),
            **{name: goal.pop(name) for name in ("size", "achieved_at", "desired_at")},
        }
        follow = self._launch(
            "follow", len(indices), **both, **goal, **self._fill, lots=lots,
            **{k: getattr(storage, k) for k in ("rewards", "terminated", "ended", "episodes")},
            **{k: getattr(rules, k) for k in ("n_step", "gamma", "final_goal", "relabelled")},
            envs=len(storage.playing), returns=batch.returns, discounts=batch.discounts,
        )  # fmt: skip
        gather = self._launch(
            "gather", batch.observations.numel(), **both, observations=storage.observations,
            before=batch.observations, after=batch.next_observations,
        )  # fmt: skip
        rest = (
            (storage.actions, indices, batch.actions),
            (storage.next_masks, lasts, batch.next_masks),
        )
        return [
            follow,
            gather,
            *(
                partial(torch.index_select, kept, 0, at, out=out)
                for kept, at, out in rest
                if out.numel()
            ),
        ]

    def prioritising(self, indices: Tensor, values: Tensor, errors: bool) -> Callable[[], None]:
        storage, rules, count = self._storage, self._rules, len(indices)
        launch = partial(
            self._launch, indices=indices, priorities=torch.zeros_like(values), tree=storage.tree
        )
        judge = launch(
            "judge", count, values=values, errors=errors, alpha=rules.alpha, epsilon=rules.epsilon,
            **self._fill, rejected=storage.rejected,
        )  # fmt: skip
        levels = range(1, len(self._starts))
        refresh = (launch("refresh", count, starts=self._starts, level=level) for level in levels)
        return in_turn([judge, launch("enter", count, largest=storage.largest), *refresh])
