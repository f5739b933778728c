"""Finds the roles and teams of a PettingZoo env, and puts each agent's arrays into its row."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from runner.envs.actions import mask_in
from runner.envs.batch import Floats, Role, Spaces
from runner.envs.observations import Field, Observations, SpaceError
from runner.envs.python.buffers import Buffers
from runner.envs.python.spaces import actions_of, bounds_of, observations_of

Seen = tuple[Any, Mapping[str, Any]]  # an agent's observation and info


def _stem(agent: object) -> str:
    return re.sub(r"[_ -]?\d+$", "", str(agent)) or "agent"


def teams_of(agents: Sequence[Any]) -> tuple[int, ...]:
    """`red_0` and `red_1` are a team, unless all agents have one name and differ by number."""
    stems = [*dict.fromkeys(map(_stem, agents))]
    if len(stems) == 1:
        return tuple(range(len(agents)))
    return tuple(stems.index(_stem(agent)) for agent in agents)


def spaces_of(env: Any, is_masked: Callable[[Any], bool]) -> tuple[Spaces, tuple[Floats, Floats]]:
    """Returns the spaces of a row and their bounds. Agents with equal spaces share a role."""
    declared, groups = list[tuple[Any, Any]](), list[list[Any]]()
    for agent in env.possible_agents:
        if (pair := (env.observation_space(agent), env.action_space(agent))) not in declared:
            declared.append(pair)
            groups.append([])
        groups[declared.index(pair)].append(agent)
    own = [
        Spaces(observations_of(observed), actions_of(acted, is_masked(agents[0])))
        for (observed, acted), agents in zip(declared, groups, strict=True)
    ]
    bounds = [bounds_of(pair[0], s.observations) for pair, s in zip(declared, own, strict=True)]
    if len(own) == 1:
        return own[0], bounds[0]

    names = [_stem(agents[0]) for agents in groups]
    if len({*names}) < len(names):
        names = [str(agents[0]) for agents in groups]
    members = [tuple(env.possible_agents.index(agent) for agent in agents) for agents in groups]
    roles = tuple(
        Role(name, tuple(map(str, agents)), indices, spaces)
        for name, agents, indices, spaces in zip(names, groups, members, own, strict=True)
    )
    fields = [Field((), "one_hot", ("role",), counts=(len(roles),), firsts=(0,))]
    for role in roles:
        fields += [replace(f, path=(role.name, *f.path)) for f in role.spaces.observations.fields]
    left_out = tuple(dict.fromkeys(name for each in own for name in each.observations.left_out))
    masked = any(each.actions.masked for each in own)
    actions = actions_of(gym.Tuple([acted for _, acted in declared]), masked)
    flags = np.zeros(len(roles), np.float32), np.ones(len(roles), np.float32)
    low, high = map(np.concatenate, zip(flags, *bounds, strict=True))
    return Spaces(Observations(tuple(fields), left_out), actions, roles), (low, high)


def _spans(sizes: Sequence[int], start: int = 0) -> list[range]:
    return [range(*pair) for pair in pairwise(accumulate(sizes, initial=start))]


@contextmanager
def _naming(role: Role) -> Iterator[None]:
    try:
        yield
    except SpaceError as mismatch:
        raise SpaceError(f"for {role.name}, {mismatch}" if role.name else mismatch) from None


class AgentRows:
    """Reads and writes the rows of all agents. Without roles, an agent's row is all its own."""

    def __init__(self, spaces: Spaces, agents: int, buffers: Buffers) -> None:
        self._buffers, self._agents, self._has_roles = buffers, agents, bool(spaces.roles)
        self._roles = spaces.roles or (Role("", (), tuple(range(agents)), spaces),)
        self._features = spaces.role_features or [slice(None)]
        self._role_of = {i: index for index, role in enumerate(self._roles) for i in role.indices}
        actions = [role.spaces.actions for role in self._roles]
        discrete = _spans([len(space.choices) for space in actions])
        continuous = _spans([space.continuous_parts for space in actions], discrete[-1].stop)
        self._parts = [[*first, *last] for first, last in zip(discrete, continuous, strict=True)]
        self._choices = [slice(s.start, s.stop) for s in _spans([sum(a.choices) for a in actions])]
        buffers.masks[...] = True
        for agent, index in self._role_of.items() if self._has_roles else ():
            for rows in (buffers.observations, buffers.final_observations):
                rows[agent::agents, index] = 1

    def actions(self) -> list[Any]:
        """Returns each row's action, in the form that its env takes."""
        given = self._buffers.actions
        declared: list[Any] = [None] * len(given)
        for role, parts in zip(self._roles, self._parts, strict=True):
            for agent in role.indices:
                own = given[agent :: self._agents, parts]
                declared[agent :: self._agents] = role.spaces.actions.each_as_declared(own)
        return declared

    def write(self, seen: Mapping[int, Seen]) -> None:
        """Writes the observations and masks of the agents that are about to act, by their rows."""
        buffers = self._buffers
        for index, role in enumerate(self._roles):
            if not (rows := [row for row in seen if self._role_of[row % self._agents] == index]):
                continue
            observations, actions = role.spaces.observations, role.spaces.actions
            written = np.empty((len(rows), observations.size), observations.dtype)
            legal = np.empty((len(rows), actions.mask_size), np.bool_)
            with _naming(role):
                observations.write_each([seen[row][0] for row in rows], written)
                actions.write_each_mask([mask_in(*seen[row]) for row in rows], legal)
            buffers.observations[rows, self._features[index]] = written
            if actions.masked:
                buffers.masks[rows, self._choices[index]] = legal

    def write_final(self, row: int, observation: Any) -> None:
        index = self._role_of[row % self._agents]
        with _naming(role := self._roles[index]):
            out = self._buffers.final_observations[row, self._features[index]]
            role.spaces.observations.write(observation, out)

    def fill_gaps(self, written: Sequence[int]) -> None:
        """Copies real observations into the unused parts of one world's rows.

        No network reads them there, but zeros would distort the input scaling.
        """
        if len(written) == self._agents and not self._has_roles:
            return
        rows, first = self._buffers.observations, written[0] - written[0] % self._agents
        for index, features in enumerate(self._features):
            if own := [row for row in written if self._role_of[row - first] == index]:
                others = [row for row in range(first, first + self._agents) if row not in own]
                rows[others, features] = rows[own[0], features]
