"""The adapters of PettingZoo's two APIs. Each agent of `possible_agents` has its own row."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from runner.envs.actions import mask_in
from runner.envs.observations import SpaceError
from runner.envs.python.adapters import (
    AdapterArgs,
    Probe,
    checked_reset,
    checked_step,
    write_rewards,
)
from runner.envs.python.buffers import Buffers
from runner.envs.python.roles import AgentRows, Seen, spaces_of, teams_of
from runner.envs.python.spaces import actions_of

RowsByName = dict[Any, int]


def _rows_by_name(envs: Sequence[Any]) -> list[RowsByName]:
    agents, worlds = envs[0].possible_agents, len(envs)
    return [{name: i * len(agents) + j for j, name in enumerate(agents)} for i in range(worlds)]


def _probed(env: Any, seen: Mapping[Any, Seen], teams: tuple[int, ...]) -> Probe:
    """`seen` has the first observation and info of each agent that is about to act."""
    masks_in_info = any("action_mask" in info for _, info in seen.values())

    def is_masked(agent: Any) -> bool:
        if agent in seen:
            return mask_in(*seen[agent]) is not None
        observed = env.observation_space(agent)
        if isinstance(observed, gymnasium.spaces.Dict) and "action_mask" in observed.spaces:
            return True
        return masks_in_info and bool(actions_of(env.action_space(agent), False).choices)

    spaces, bounds = spaces_of(env, is_masked)
    memory = [bytearray(size) for size in Buffers.sizes(spaces, len(teams))]
    rows = AgentRows(spaces, len(teams), Buffers.over(memory, spaces, len(teams)))
    rows.write({env.possible_agents.index(agent): each for agent, each in seen.items()})
    return Probe(spaces, bounds, teams)


class ParallelEnvAdapter:
    """Steps PettingZoo parallel envs. An agent is idle while it is absent from its world."""

    has_idle_steps = True

    def __init__(self, args: AdapterArgs) -> None:
        self._envs = args.make_single_envs()
        self._buffers, self.metrics = args.buffers, args.metrics
        self._rows = _rows_by_name(self._envs)
        self._agents = AgentRows(args.spaces, len(self._rows[0]), args.buffers)
        # An agent's reward in the step in which it joins is added to its first transition.
        self._joining_rewards: dict[int, Any] = {}
        worlds = zip(self._envs, self._rows, args.seeds, strict=True)
        self._write([self._reset(env, rows, seed=seed) for env, rows, seed in worlds])

    @staticmethod
    def probe(env: Any) -> Probe:
        observations, infos = checked_reset(env, seed=0)
        seen = {name: (observations[name], infos.get(name, {})) for name in env.agents}
        return _probed(env, seen, teams_of(env.possible_agents))

    def _reset(self, env: Any, rows: RowsByName, **arguments: Any) -> tuple[Any, Any]:
        observations, infos = checked_reset(env, **arguments)
        for name in env.agents:
            self.metrics.add(rows[name], infos.get(name, {}), stepped=False)
        return observations, infos

    def _write(self, results: Sequence[tuple[Any, Any]]) -> None:
        """`results` has each world's observations and infos."""
        worlds = [
            {rows[name]: (observations[name], infos.get(name, {})) for name in env.agents}
            for env, rows, (observations, infos) in zip(
                self._envs, self._rows, results, strict=True
            )
        ]
        self._agents.write({row: seen for world in worlds for row, seen in world.items()})
        for world in worlds:
            self._agents.fill_gaps([*world])

    def step(self) -> None:
        buffers, step_rewards = self._buffers, [0.0] * len(self._buffers.rewards)
        actions, results = self._agents.actions(), []
        buffers.idle[...], buffers.terminated[...], buffers.truncated[...] = True, True, False
        for env, rows in zip(self._envs, self._rows, strict=True):
            playing = {name: actions[rows[name]] for name in env.agents}
            observations, rewards, terminated, truncated, infos = checked_step(env, playing)
            for name in playing:
                row, is_truncated = rows[name], truncated.get(name) and not terminated.get(name)
                buffers.idle[row] = False
                self.metrics.add(row, infos.get(name, {}))
                step_rewards[row] = rewards.get(name, 0) + self._joining_rewards.pop(row, 0)
                buffers.truncated[row] = is_truncated
                buffers.terminated[row] = not is_truncated and (
                    terminated.get(name) or name not in env.agents
                )
                if is_truncated or (buffers.terminated[row] and name in observations):
                    self._agents.write_final(row, observations[name])
            over = all(terminated.get(name) or truncated.get(name) for name in env.agents)
            buffers.unfinished[[*rows.values()]] = not over
            if over:
                for row in rows.values():
                    self.metrics.end(row)
                observations, infos = self._reset(env, rows)
            else:
                self._joining_rewards |= {
                    rows[n]: rewards.get(n, 0) for n in env.agents if n not in playing
                }
            results.append((observations, infos))
        self._write(results)
        write_rewards(step_rewards, buffers)


class TurnBasedEnvAdapter:
    """Steps PettingZoo AEC envs, by one move each. All agents' episodes end with their world's.

    An agent's rewards are those that `last` reports at its next turn, or when it leaves the game.
    """

    has_idle_steps = False

    def __init__(self, args: AdapterArgs) -> None:
        self._envs = args.make_single_envs()
        self._buffers, self.metrics = args.buffers, args.metrics
        self._rows = _rows_by_name(self._envs)
        self._agents = AgentRows(args.spaces, len(self._rows[0]), args.buffers)
        self._rewards: list[Any] = [0.0] * len(args.buffers.rewards)  # not reported yet
        self._truncated = [False] * len(args.buffers.rewards)
        self._movers = [0] * len(self._envs)  # the row of each world's next agent to move
        self._seen: dict[int, Seen] = {}  # not written yet
        for world, seed in enumerate(args.seeds):
            self._reset(world, seed=seed)
        self._write_movers()
        for mover in self._movers:
            self._agents.fill_gaps([mover])

    @staticmethod
    def probe(env: Any) -> Probe:
        env.reset(seed=0)
        observation, *_, info = env.last()
        players = tuple(range(len(env.possible_agents)))
        return _probed(env, {env.agent_selection: (observation, info)}, players)

    def _reset(self, world: int, **arguments: Any) -> None:
        self._envs[world].reset(**arguments)
        if not self._find_turn(world, stepped=False):
            raise SpaceError("the game is over as soon as it is reset. Give some agent a turn")

    def _find_turn(self, world: int, stepped: bool = True) -> bool:
        """Removes the agents that have finished. Returns whether one is left to move."""
        env, rows = self._envs[world], self._rows[world]
        for _ in range(len(rows) + 1):
            if not env.agents:
                return False
            row = rows[env.agent_selection]
            observation, reward, terminated, truncated, info = env.last()
            self._rewards[row] += reward
            if info:
                self.metrics.add(row, info, stepped)
            if not (terminated or truncated):
                self._movers[world], self._seen[row] = row, (observation, info)
                return True
            self._truncated[row] = bool(truncated and not terminated)
            if self._truncated[row] or observation is not None:
                self._agents.write_final(row, observation)
            env.step(None)
        raise SpaceError(
            f"{env.agent_selection} has finished, but step(None) does not remove it from `agents`. "
            "For such an agent, `step` must call `_was_dead_step`"
        )

    def _write_movers(self) -> None:
        self._agents.write(self._seen)
        self._seen.clear()
        self._buffers.to_move[...] = False
        self._buffers.to_move[self._movers] = True

    def step(self) -> None:
        buffers, actions = self._buffers, self._agents.actions()
        skipped, rewards = buffers.skipped.tolist(), [0.0] * len(actions)
        buffers.terminated[...] = buffers.truncated[...] = False
        for world, (env, rows) in enumerate(zip(self._envs, self._rows, strict=True)):
            if skipped[mover := self._movers[world]]:
                continue
            env.step(actions[mover])
            goes_on = self._find_turn(world)
            for row in rows.values():
                rewards[row], self._rewards[row] = self._rewards[row], 0.0
                if not goes_on:
                    (buffers.truncated if self._truncated[row] else buffers.terminated)[row] = True
                    self._truncated[row] = False
                    self.metrics.end(row)
            if not goes_on:
                self._reset(world)
        write_rewards(rewards, buffers)
        self._write_movers()
