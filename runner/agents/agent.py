"""A trained policy, for use in your own code."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from runner.envs.actions import mask_in
from runner.envs.batch import Flags, Rows
from runner.envs.observations import SpaceError
from runner.errors import InputError
from runner.policies.policy import Policy
from runner.policies.roles import policy_of_role
from runner.storage import checkpoint, tensor_file
from runner.storage.checkpoint import Checkpoint
from runner.storage.output_file import Destination
from runner.storage.state_dicts import fitted


class Agent:
    """`policy` is the torch module, on the CPU, with the input scaling inside it.

    If the env's agents have unequal spaces, `roles` has an `Agent` for each role, by its name.
    """

    def __init__(
        self,
        policy: Policy,
        env: str,
        greedy: bool,
        seed: int | None,
        source: Checkpoint | None = None,
    ) -> None:
        self._source = source
        self.policy = policy.eval()
        self._env = env
        self._greedy = greedy
        self._random = np.random.default_rng(seed)
        self._state: Tensor | None = None  # [env, state], if the policy is recurrent
        self.roles = {
            role.name: Agent(
                policy_of_role(policy, i), env, greedy, self._random.integers(2**63).item()
            )
            for i, role in enumerate(policy.spaces.roles)
        }
        # Each of the env's agents has its own recurrent state.
        self._by_name = {
            name: copy.copy(self.roles[role.name])
            for role in policy.spaces.roles
            for name in role.agents
        }

    def act(self, observations: Any, *, greedy: bool | None = None, mask: Any = None) -> Any:
        """Returns numpy actions for one observation or a batch, given as arrays or tensors.

        `greedy` defaults to the run's `eval.greedy`. `mask` is the env's `info["action_mask"]`.
        A recurrent policy keeps each env's state from call to call, until `reset`.
        With `roles`, it takes and returns dicts by the names of the env's agents, as does `mask`.
        """
        if self.roles:
            return self._act_by_name(observations, greedy, mask or {})
        space = self.policy.spaces.actions
        observations = _to_numpy(observations)
        if mask is None and space.masked:
            mask = mask_in(observations, {})
        try:
            rows = self._rows(observations)
            masks = self._masks(_to_numpy(mask), rows.shape[:-1])
        except SpaceError as mismatch:
            raise InputError(f"for the env {self._env}, {mismatch}.") from None
        batch, rows = rows.shape[:-1], np.atleast_2d(rows)
        if self._state is not None and len(self._state) != len(rows):
            raise InputError(
                f"the agent remembers {len(self._state)} envs, but got {len(rows)} observations. "
                "Call agent.reset() first."
            )
        actions = self.act_on_rows(rows, np.atleast_2d(masks), greedy)
        return space.as_declared(actions) if batch else space.each_as_declared(actions)[0]

    def _act_by_name(self, observations: Any, greedy: bool | None, masks: Any) -> dict[Any, Any]:
        if not isinstance(observations, Mapping) or {*map(str, observations)} - {*self._by_name}:
            raise InputError(
                f"the agents of {self._env} have their own networks. Give a dict of observations "
                f"by their names, {', '.join(self._by_name)}, or use agent.roles[ROLE].act with "
                f"one of {', '.join(self.roles)}."
            )
        return {
            name: self._by_name[str(name)].act(observation, greedy=greedy, mask=masks.get(name))
            for name, observation in observations.items()
        }

    def act_on_rows(
        self, rows: Rows, masks: Flags, greedy: bool | None = None, waiting: Flags | None = None
    ) -> Rows:
        """Maps observations `[env, feature]` and masks `[env, choice]` to `[env, part]`.

        The envs that are `waiting` for their turn keep their recurrent state.
        """
        space = self.policy.spaces.actions
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            outputs, _, state = self.policy(torch.from_numpy(rows), self._state)
            if waiting is not None:
                before = torch.zeros_like(state) if self._state is None else self._state
                state = before.where(torch.from_numpy(waiting)[:, None], state)
            self._state = state if self.policy.state_size else None
            choice = self.policy.choice(outputs, torch.from_numpy(masks))
            if self._greedy if greedy is None else greedy:
                actions = choice.likeliest()
            else:
                uniforms = self._random.random((len(rows), space.parts), np.float32)
                actions = choice.sample(torch.from_numpy(uniforms))
        return np.ascontiguousarray(space.for_env(actions.numpy()))

    def reset(self, envs: ArrayLike | None = None) -> None:
        """Clears the recurrent state of all envs, or of those given by flags or by indices."""
        for agent in (*self.roles.values(), *self._by_name.values()):
            agent.reset(envs)
        if envs is None or self._state is None:
            self._state = None
            return
        count, given = len(self._state), np.atleast_1d(_to_numpy(envs))
        ended = np.zeros(count, np.bool_)
        try:
            ended[given if given.size else []] = True
        except IndexError:
            raise InputError(
                f"reset takes {count} flags, or indices below {count}, not {envs}."
            ) from None
        self._state = self._state.masked_fill(torch.from_numpy(ended)[:, None], 0)

    def state_dict(self) -> dict[str, Tensor]:
        """Returns a copy of the policy's tensors: those of `scaling`, and those of `network`."""
        return {name: tensor.clone() for name, tensor in self.policy.state_dict().items()}

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Takes what `state_dict` returns, or the state dict of the network alone."""
        try:
            self.policy.load_state_dict(fitted(self.policy, state_dict))
        except InputError as error:
            raise InputError(f"the state dict does not fit this agent: {error}.") from None

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Writes one file that `runner.load` and `init_from=` take. `force` replaces a file."""
        if self._source is None:
            raise InputError(
                "only a whole agent from runner.load knows its config, and can be saved."
            )
        target = Path(path).expanduser()
        if os.path.isdir(target) or (os.path.lexists(target) and not force):  # noqa: PTH112
            raise InputError(f"{target} exists. Give another file, or replace it with force=True.")
        metadata = checkpoint.metadata(self._source.step, self._source.tree, self.policy.spaces)
        with Destination(target, force).writing() as partial:
            tensor_file.write(partial, checkpoint.policy_tensors(self.policy), metadata)
        return target

    def _rows(self, given: Any) -> NDArray[Any]:
        space = self.policy.spaces.observations
        first = space.fields[0]
        try:
            shape = first.pick(given).shape
            batch = shape[:1] if len(shape) > len(first.shape) else ()
            space.write(given, rows := np.empty((*batch, space.size), space.dtype))
        except SpaceError as mismatch:
            if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], dict):
                raise SpaceError(f"{mismatch}. An env's reset gives (observations, info)") from None
            raise
        if not rows.size:
            raise SpaceError("there must be at least one observation")
        return rows

    def _masks(self, given: Any, batch: tuple[int, ...]) -> NDArray[np.bool_]:
        space = self.policy.spaces.actions
        if space.masked and given is None:
            raise SpaceError('some actions are illegal: pass mask=info["action_mask"]')
        if given is not None and not space.masked:
            raise SpaceError("the policy was trained without a mask, and takes none")
        masks = np.empty((*batch, space.mask_size), np.bool_)
        if space.masked:
            space.write_mask(given, masks)
        return masks


def _to_numpy(value: Any) -> Any:
    if isinstance(value, Tensor):
        narrow = value.is_floating_point() and value.itemsize < 4  # numpy has no bfloat16
        return (value.float() if narrow else value).numpy(force=True)
    if isinstance(value, dict):
        return {key: _to_numpy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_to_numpy, value))
    return value
