"""Replay in torch operations, for any device. native/kernels/replay.cpp computes the same.

No shape depends on a value. Nothing is copied to the host, except for a Python `compute_reward`.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from runner.devices.philox import advanced, uniforms
from runner.envs.goals import Goals
from runner.replay.storage import MAX_PRIORITY, Batch, Settings, Storage, Transitions
from runner.replay.sum_tree import SumTree


def _take(table: Tensor, indices: Tensor) -> Tensor:
    return table.index_select(0, indices.flatten()).view(*indices.shape, *table.shape[1:])


def _convert(observations: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == torch.uint8 and observations.is_floating_point():
        observations = observations.nan_to_num(0).clamp(0, 255).round()
    return observations.to(dtype)


class TorchReplay:
    def __init__(self, storage: Storage, settings: Settings) -> None:
        self._storage, self._settings = storage, settings
        self._capacity, self._envs = len(storage.rewards), len(storage.playing)
        self._tree = SumTree(storage.tree, self._capacity)
        self._arange = partial(torch.arange, device=storage.tree.device)

    def inserting(self, new: Transitions) -> Callable[[], None]:
        return partial(self._insert, new)

    def sampling(self, batch: Batch, gather: bool) -> Callable[[], None]:
        return partial(self._sample, batch, gather)

    def prioritising(self, indices: Tensor, values: Tensor, errors: bool) -> Callable[[], None]:
        return partial(self._prioritise, indices, values, errors)

    def _insert(self, new: Transitions) -> None:
        storage, count = self._storage, len(new.rewards)
        ended = new.terminated | new.truncated
        ends = self._envs * ended.view(-1, self._envs).long()
        columns = {
            "observations": _convert(new.observations, storage.observations.dtype),
            "next_observations": _convert(new.next_observations, storage.observations.dtype),
            "actions": new.actions,
            "rewards": new.rewards,
            "terminated": new.terminated,
            "ended": ended,
            "episodes": (storage.playing + ends.cumsum(0) - ends).flatten(),
            "tree": storage.largest.expand(count),
        }
        if new.next_masks is not None:
            columns["next_masks"] = new.next_masks
        if new.idle is not None:
            columns["tree"] = columns["tree"].masked_fill(new.idle, 0)
        skipped = max(0, count - self._capacity)
        slots = (storage.inserted + skipped + self._arange(count - skipped)) % self._capacity
        for name, column in columns.items():
            getattr(storage, name).index_copy_(0, slots, column[skipped:])
        self._tree.refresh(slots)
        storage.playing.add_(ends.sum(0))
        storage.inserted.add_(count)

    def _sample(self, batch: Batch, gather: bool) -> None:
        storage, places = self._storage, self._arange(len(batch.indices))
        offset, relabel, future, _ = uniforms(storage.key, places).unbind(1)
        storage.key.copy_(advanced(storage.key))
        batch.indices.copy_(self._tree.find((places + offset) * (self._tree.total / len(places))))
        priorities = _take(self._tree.leaves, batch.indices)
        weights = (priorities.min() / priorities).pow(storage.beta)
        batch.weights.copy_(weights.where(priorities > 0, 0))
        if gather:
            self._gather(batch, relabel < self._settings.relabelled, future)

    def _slots(self, indices: Tensor, steps: Tensor) -> Tensor:
        """Returns the indices of the same envs' transitions, `steps` steps later."""
        return (indices + steps * self._envs) % self._capacity

    def _gather(self, batch: Batch, relabel: Tensor, future: Tensor) -> None:
        storage, settings, indices = self._storage, self._settings, batch.indices
        # How many later steps of each sample's env are stored.
        newer = (storage.inserted - 1 - indices) % self._capacity // self._envs
        steps = self._arange(settings.n_step)
        window = self._slots(indices[:, None], steps)
        rewards, terminated = _take(storage.rewards, window), _take(storage.terminated, window)
        if goals := settings.goals:
            goal, relabel = self._new_goals(goals, indices, newer, future), relabel[:, None]
            after = _take(storage.next_observations, window).float()
            goal_rewards, ends = goals.rewards_and_terminations(
                after[..., goals.achieved], goal[:, None]
            )
            # A termination that the old goal caused is undone. Any other termination stays.
            old_ends = goals.rewards_and_terminations(
                after[..., goals.achieved], after[..., goals.desired]
            )[1]
            rewards = goal_rewards.where(relabel, rewards)
            terminated = (ends | (terminated & ~old_ends)).where(relabel, terminated)

        stops = (terminated | _take(storage.ended, window) | (steps >= newer[:, None])).long()
        taken = stops.cumsum(1) == stops
        count = taken.sum(1)
        batch.returns.copy_((rewards * settings.gamma**steps).where(taken, 0).sum(1))
        batch.discounts.copy_((settings.gamma**count).masked_fill((terminated & taken).any(1), 0))
        last = self._slots(indices, count - 1)
        for name in ("observations", "actions", "next_observations", "next_masks"):
            slots = last if name.startswith("next_") else indices
            getattr(batch, name).copy_(getattr(storage, name).index_select(0, slots))
        if goals:
            for rows in (batch.observations, batch.next_observations):
                rows[:, goals.desired] = goal.where(relabel, rows[:, goals.desired])

    def _new_goals(self, goals: Goals, indices: Tensor, newer: Tensor, future: Tensor) -> Tensor:
        """Returns a goal that the same episode achieved: its last, or a random later one."""
        episodes, rest = self._storage.episodes, torch.zeros_like(indices)
        own = _take(episodes, indices)
        for bit in reversed(range((self._capacity // self._envs).bit_length())):
            further = rest + 2**bit
            same = (further <= newer) & (_take(episodes, self._slots(indices, further)) == own)
            rest = further.where(same, rest)
        step = rest if self._settings.final_goal else (future * (rest + 1)).long().minimum(rest)
        reached = _take(self._storage.next_observations, self._slots(indices, step))
        return reached[:, goals.achieved].float()

    def _prioritise(self, indices: Tensor, values: Tensor, errors: bool) -> None:
        storage, settings = self._storage, self._settings
        priorities = (values.abs() + settings.epsilon).pow(settings.alpha) if errors else values
        valid = values.isfinite() & (priorities >= 0) & (priorities <= MAX_PRIORITY)
        valid &= (indices >= 0) & (indices < storage.inserted.clamp(max=self._capacity))
        self._tree.write(indices, priorities, valid)
        storage.largest.copy_(storage.largest.maximum(priorities.where(valid, 0).max()))
        storage.rejected.add_((~valid).sum())
