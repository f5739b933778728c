"""One adapter per env API. An adapter steps its envs and writes the results into buffers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from runner.envs.actions import Actions, mask_in
from runner.envs.batch import Flags, Spaces
from runner.envs.masks import rows_of_mask
from runner.envs.observations import SpaceError
from runner.envs.python.buffers import Buffers
from runner.envs.python.metrics import InfoMetrics

# Takes the size of a vector env, and a seed for libraries that are seeded at construction.
Maker = Callable[[int, int], Any]
_STEP_RESULTS = "observation, reward, terminated, truncated, info"


@dataclass(frozen=True)
class FirstReset:
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    observation: Any
    mask: Any
    agents: int = 1
    batch: tuple[int, ...] = ()  # the first axes of the observation and the mask


class Adapter(Protocol):
    has_idle_steps: bool  # see `Envs.idle`
    metrics: InfoMetrics

    def __init__(
        self,
        make: Maker,
        seeds: Sequence[int],
        spaces: Spaces,
        buffers: Buffers,
        metrics: InfoMetrics,
    ) -> None:
        """Makes and resets one world per seed."""

    @staticmethod
    def first_reset(env: Any) -> FirstReset: ...

    def step(self) -> None: ...


def adapter_for(env: object) -> type[Adapter]:
    if isinstance(env, gymnasium.vector.VectorEnv):
        return VectorEnvAdapter
    if isinstance(env, gymnasium.Env):
        return SingleEnvAdapter
    if hasattr(env, "possible_agents") and not hasattr(env, "agent_iter"):
        return ParallelEnvAdapter
    raise SpaceError(
        f"the factory returned a {type(env).__name__}. These work: a gymnasium.Env, a "
        "gymnasium.vector.VectorEnv, and a PettingZoo ParallelEnv"
    )


def _unpacked(returned: Any, call: str, names: str) -> Any:
    if not isinstance(returned, tuple) or len(returned) != names.count(",") + 1:
        raise SpaceError(f"{call} must return ({names})")
    if not isinstance(returned[-1], Mapping):
        raise SpaceError(f"the info from {call} must be a dict, not {returned[-1]!r}")
    return returned


def _reset(env: Any, **arguments: Any) -> Any:
    return _unpacked(env.reset(**arguments), "reset", "observation, info")


def _step(env: Any, action: Any) -> Any:
    return _unpacked(env.step(action), "step", _STEP_RESULTS)


def _write_mask(space: Actions, mask: Any, out: Flags) -> None:
    if (mask is not None) != space.masked:
        raise SpaceError("an action mask must come with every reset and step, or with none")
    if space.masked:
        space.write_mask(mask, out)


def _write_rewards(rewards: Any, buffers: Buffers) -> None:
    try:
        if type(rewards) is list and np.ndarray in map(type, rewards):  # some may be plain numbers
            rewards = [np.asarray(reward).item() for reward in rewards]
        with np.errstate(over="ignore"):
            buffers.rewards[...] = np.asarray(rewards, np.float64).reshape(buffers.rewards.shape)
    except (TypeError, ValueError):
        raise SpaceError(f"a reward must be one number, but they are {rewards}") from None


class SingleEnvAdapter:
    """Steps single Gymnasium envs one after the other."""

    has_idle_steps = False

    def __init__(
        self,
        make: Maker,
        seeds: Sequence[int],
        spaces: Spaces,
        buffers: Buffers,
        metrics: InfoMetrics,
    ) -> None:
        self._envs = [make(1, seed) for seed in seeds]
        self._spaces, self._buffers, self.metrics = spaces, buffers, metrics
        # Most envs validate a Python int much faster than a numpy one.
        self._int_actions = isinstance(self._envs[0].action_space, gymnasium.spaces.Discrete)
        starts = [self._reset(row, seed=seed) for row, seed in enumerate(seeds)]
        self._write([first for first, _ in starts], dict(enumerate(info for _, info in starts)))

    @staticmethod
    def first_reset(env: Any) -> FirstReset:
        observation, info = _reset(env, seed=0)
        mask = SingleEnvAdapter._mask(env, observation, info)
        return FirstReset(env.observation_space, env.action_space, observation, mask)

    @staticmethod
    def _mask(env: Any, observation: Any, info: dict[str, Any]) -> Any:
        """Falls back on sb3-contrib's `action_masks`, which is a method or an attribute."""
        if (mask := mask_in(observation, info)) is None and env.has_wrapper_attr("action_masks"):
            mask = env.get_wrapper_attr("action_masks")
            return mask() if callable(mask) else mask
        return mask

    def _reset(self, row: int, **arguments: Any) -> tuple[Any, Any]:
        observation, info = _reset(self._envs[row], **arguments)
        self.metrics.add(row, info, stepped=False)
        return observation, info

    def _write(self, observations: Sequence[Any], infos: Mapping[int, Any]) -> None:
        """`infos` has the rows whose info is not empty."""
        spaces, buffers = self._spaces, self._buffers
        spaces.observations.write_each(observations, buffers.observations)
        if spaces.actions.masked or (infos and any("action_mask" in i for i in infos.values())):
            for row, (env, legal) in enumerate(zip(self._envs, buffers.masks, strict=True)):
                mask = self._mask(env, observations[row], infos.get(row, {}))
                _write_mask(spaces.actions, mask, legal)

    def step(self) -> None:
        """A small env's step takes microseconds, so the usual one gets no other call here."""
        buffers, envs, observations, rewards, infos = self._buffers, self._envs, [], [], {}
        if self._int_actions:
            actions = buffers.actions.ravel().tolist()
        else:
            actions = self._spaces.actions.each_as_declared(buffers.actions)
        buffers.terminated.fill(False)
        buffers.truncated.fill(False)
        for row, action in enumerate(actions):
            returned = envs[row].step(action)
            if type(returned) is not tuple or len(returned) != 5 or type(returned[4]) is not dict:
                _unpacked(returned, "step", _STEP_RESULTS)
            observation, reward, terminated, truncated, info = returned
            if info:
                infos[row] = info
                self.metrics.add(row, info)
            if terminated or truncated:
                (buffers.terminated if terminated else buffers.truncated)[row] = True
                self._spaces.observations.write(observation, buffers.final_observations[row])
                self.metrics.end(row)
                observation, infos[row] = self._reset(row)
            observations.append(observation)
            rewards.append(reward)
        _write_rewards(rewards, buffers)
        self._write(observations, infos)


class VectorEnvAdapter:
    """Steps a Gymnasium vector env in any autoreset mode. A step that only resets is idle."""

    def __init__(
        self,
        make: Maker,
        seeds: Sequence[int],
        spaces: Spaces,
        buffers: Buffers,
        metrics: InfoMetrics,
    ) -> None:
        self._env = env = make(len(seeds), seeds[0])
        self._spaces, self._buffers, self.metrics = spaces, buffers, metrics
        if env.num_envs != len(seeds):
            raise SpaceError(f"the factory made {env.num_envs} envs for num_envs={len(seeds)}")
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.has_idle_steps = self._mode is AutoresetMode.NEXT_STEP
        self._ended = np.zeros(len(seeds), np.bool_)
        observations, info = self._start(env, seeds[0])
        self._write(observations, info)
        metrics.add_batch(info, ~self._ended)

    @staticmethod
    def _start(env: Any, seed: int) -> Any:
        return _reset(env) if hasattr(env, "async_reset") else _reset(env, seed=seed)  # EnvPool

    @staticmethod
    def first_reset(env: Any) -> FirstReset:
        observations, info = VectorEnvAdapter._start(env, 0)
        spaces = env.single_observation_space, env.single_action_space
        mask = VectorEnvAdapter._mask(env, observations, info)
        return FirstReset(*spaces, observations, mask, batch=(env.num_envs,))

    @staticmethod
    def _mask(env: Any, observations: Any, info: dict[str, Any], ask: bool = True) -> Any:
        call = getattr(env.unwrapped, "call", None) if ask else None
        mask = mask_in(observations, info)
        if mask is None and call and call("has_wrapper_attr", "action_masks")[0]:
            return [*call("action_masks")]
        return mask

    def _write(self, observations: Any, info: dict[str, Any], envs: Any = slice(None)) -> None:
        buffers, space = self._buffers, self._spaces.actions
        self._spaces.observations.write(observations, buffers.observations)
        if len(legal := buffers.masks[envs]):
            mask = self._mask(self._env, observations, info, ask=space.masked)
            _write_mask(space, rows_of_mask(mask, np.arange(len(buffers.masks))[envs]), legal)
            buffers.masks[envs] = legal

    def step(self) -> None:
        buffers, env = self._buffers, self._env
        actions = self._spaces.actions.as_declared(buffers.actions)
        observations, rewards, terminated, truncated, info = _step(env, actions)
        _write_rewards(rewards, buffers)
        buffers.terminated[...] = terminated
        buffers.truncated[...] = np.logical_and(truncated, ~buffers.terminated)
        ended = buffers.terminated | buffers.truncated
        self._add_metrics(info, ended & ~self._ended)
        if self._mode is AutoresetMode.SAME_STEP:
            self._write(observations, info)
            for i in np.flatnonzero(ended):
                if "final_obs" not in info:
                    raise SpaceError('a same-step autoreset must give info["final_obs"]')
                self._spaces.observations.write(info["final_obs"][i], buffers.final_observations[i])
            return
        self._write(observations, info, ~ended)  # a final observation may have no legal action
        buffers.final_observations[ended] = buffers.observations[ended]
        if self.has_idle_steps:
            buffers.idle[...] = buffers.unfinished[...] = self._ended
            buffers.terminated[self._ended], buffers.truncated[self._ended] = True, False
            buffers.rewards[self._ended] = 0
            self._ended = ended & ~self._ended
        elif ended.any():
            observations, info = _reset(env, options={"reset_mask": ended})
            self._write(observations, info, ended)
            self.metrics.add_batch(info, ended)

    def _add_metrics(self, info: dict[str, Any], ended: Flags) -> None:
        metrics, were_reset = self.metrics, self._ended
        if self._mode is AutoresetMode.SAME_STEP and "final_info" in info:
            metrics.add_batch(info["final_info"], ended, ended)
            were_reset = ended
        if info:
            metrics.add_batch(info, ~were_reset, ended)
        for row in ended.nonzero()[0].tolist():
            metrics.end(row)
        if info and were_reset.any():
            metrics.add_batch(info, were_reset)


class ParallelEnvAdapter:
    """Steps PettingZoo parallel envs. An agent is idle while it is absent from its world."""

    has_idle_steps = True

    def __init__(
        self,
        make: Maker,
        seeds: Sequence[int],
        spaces: Spaces,
        buffers: Buffers,
        metrics: InfoMetrics,
    ) -> None:
        self._envs = [make(1, seed) for seed in seeds]
        self._spaces, self._buffers, self.metrics = spaces, buffers, metrics
        names = self._envs[0].possible_agents
        self._rows = [
            {name: i * len(names) + j for j, name in enumerate(names)} for i in range(len(seeds))
        ]
        # An agent's reward in the step in which it joins is added to its first transition.
        self._joining_rewards: dict[int, Any] = {}
        buffers.masks[...] = True
        for env, rows, seed in zip(self._envs, self._rows, seeds, strict=True):
            self._write(env, rows, *self._reset(env, rows, seed=seed))

    @staticmethod
    def first_reset(env: Any) -> FirstReset:
        (observations, infos), (first, *others) = _reset(env, seed=0), env.possible_agents
        spaces = env.observation_space(first), env.action_space(first)
        for other in others:
            if (env.observation_space(other), env.action_space(other)) != spaces:
                raise SpaceError(
                    f"{first} and {other} have different spaces, but all agents share one policy. "
                    "Pad the spaces to the same size"
                )
        observation, info = observations[env.agents[0]], infos.get(env.agents[0], {})
        return FirstReset(*spaces, observation, mask_in(observation, info), 1 + len(others))

    def _reset(self, env: Any, rows: dict[Any, int], **arguments: Any) -> tuple[Any, Any]:
        observations, infos = _reset(env, **arguments)
        for name in env.agents:
            self.metrics.add(rows[name], infos.get(name, {}), stepped=False)
        return observations, infos

    def _write(self, env: Any, rows: dict[Any, int], observations: Any, infos: Any) -> None:
        spaces, buffers = self._spaces, self._buffers
        for name in env.agents:
            given, row = observations[name], rows[name]
            spaces.observations.write(given, buffers.observations[row])
            _write_mask(spaces.actions, mask_in(given, infos.get(name, {})), buffers.masks[row])
        # Absent agents copy a real observation, so that they do not distort the input scaling.
        for name in rows.keys() - {*env.agents}:
            buffers.observations[rows[name]] = buffers.observations[rows[env.agents[0]]]

    def step(self) -> None:
        buffers, step_rewards = self._buffers, [0.0] * len(self._buffers.rewards)
        actions = self._spaces.actions.each_as_declared(buffers.actions)
        buffers.idle[...], buffers.terminated[...], buffers.truncated[...] = True, True, False
        for env, rows in zip(self._envs, self._rows, strict=True):
            playing = {name: actions[rows[name]] for name in env.agents}
            observations, rewards, terminated, truncated, infos = _step(env, playing)
            for name in playing:
                row, cut = rows[name], truncated.get(name) and not terminated.get(name)
                buffers.idle[row] = False
                self.metrics.add(row, infos.get(name, {}))
                step_rewards[row] = rewards.get(name, 0) + self._joining_rewards.pop(row, 0)
                buffers.truncated[row] = cut
                buffers.terminated[row] = not cut and (
                    terminated.get(name) or name not in env.agents
                )
                if cut or (buffers.terminated[row] and name in observations):
                    self._spaces.observations.write(
                        observations[name], buffers.final_observations[row]
                    )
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
            self._write(env, rows, observations, infos)
        _write_rewards(step_rewards, buffers)
