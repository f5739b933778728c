"""A trained policy, for use outside the runner."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from runner.envs.actions import mask_in
from runner.envs.batch import Flags, Rows
from runner.envs.observations import MisfitError
from runner.errors import InputError
from runner.policies.policy import Policy


class Agent:
    """`policy` is the torch module, on the CPU, with the input scaling inside it."""

    def __init__(self, policy: Policy, env: str, greedy: bool, seed: int | None) -> None:
        self.policy = policy.eval()
        self._env = env
        self._greedy = greedy
        self._random = np.random.default_rng(seed)
        self._state: Tensor | None = None  # a recurrent policy's: [env, state]

    def act(self, observations: Any, *, greedy: bool | None = None, mask: Any = None) -> Any:
        """A batch of observations to a batch of actions, or one to one, as the env has them.

        It samples, or takes the likeliest action, as the run's evaluation did, unless `greedy` says
        otherwise. `mask` is the env's `info["action_mask"]`. A recurrent policy remembers each env
        from call to call: see `reset`.
        """
        space = self.policy.spaces.actions
        try:
            rows = self._rows(observations)
            masks = self._masks(
                mask_in(observations, {}) if mask is None and space.masked else mask,
                rows.shape[:-1],
            )
        except MisfitError as misfit:
            raise InputError(f"for the env {self._env}, {misfit}.") from None
        batch, rows = rows.shape[:-1], np.atleast_2d(rows)
        if self._state is not None and len(self._state) != len(rows):
            raise InputError(
                f"the agent remembers {len(self._state)} envs, but got {len(rows)} observations. "
                "Call agent.reset() to start anew."
            )
        actions = self.act_on_rows(rows, np.atleast_2d(masks), greedy)
        return space.as_declared(actions).reshape(batch + space.shape)[()]

    def act_on_rows(self, rows: Rows, masks: Flags, greedy: bool | None = None) -> Rows:
        """As `Envs` gives and takes them: `[env, feature]` and `[env, choice]` to `[env, part]`."""
        space = self.policy.spaces.actions
        with torch.no_grad():
            outputs, _, state = self.policy(torch.from_numpy(rows), self._state)
            self._state = state if self.policy.state_size else None
            choice = self.policy.choice(outputs, torch.from_numpy(masks))
            if self._greedy if greedy is None else greedy:
                actions = choice.likeliest()
            else:
                uniforms = self._random.random((len(rows), space.parts), np.float32)
                actions = choice.sample(torch.from_numpy(uniforms))
        return np.ascontiguousarray(space.for_env(actions.numpy()))

    def reset(self, envs: ArrayLike | None = None) -> None:
        """Forgets all envs, or some: by flags (`terminated | truncated`) or by indices."""
        if envs is None or self._state is None:
            self._state = None
            return
        count, given = len(self._state), np.atleast_1d(envs)
        ended = np.zeros(count, np.bool_)
        try:
            ended[given if given.size else []] = True
        except IndexError:
            raise InputError(
                f"reset takes {count} flags, or indices below {count}, not {envs}."
            ) from None
        self._state = self._state.masked_fill(torch.from_numpy(ended)[:, None], 0)

    def _rows(self, given: Any) -> NDArray[Any]:
        space = self.policy.spaces.observations
        first = space.fields[0]
        try:
            shape = first.pick(given).shape
            batch = shape[:1] if len(shape) > len(first.shape) else ()
            space.write(given, rows := np.empty((*batch, space.size), space.dtype))
        except MisfitError as misfit:
            if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], dict):
                raise MisfitError(f"{misfit}. An env's reset gives (observations, info)") from None
            raise
        if not rows.size:
            raise MisfitError("there must be at least one observation")
        return rows

    def _masks(self, given: Any, batch: tuple[int, ...]) -> NDArray[np.bool_]:
        space = self.policy.spaces.actions
        if space.masked and given is None:
            raise MisfitError('some actions are illegal: pass mask=info["action_mask"]')
        if given is not None and not space.masked:
            raise MisfitError("the policy was trained without a mask, and takes none")
        masks = np.empty((*batch, space.mask_size), np.bool_)
        if space.masked:
            space.write_mask(given, masks)
        return masks
