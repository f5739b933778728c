"""An adapter steps the envs of one API, and writes the results into buffers.

This file has the adapters for Gymnasium, and multi_agent.py has those for PettingZoo.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from runner.envs.actions import mask_in
from runner.envs.batch import Flags, Floats, Spaces
from runner.envs.masks import rows_of_mask
from runner.envs.observations import SpaceError
from runner.envs.python.buffers import Buffers
from runner.envs.python.metrics import InfoMetrics
from runner.envs.python.spaces import actions_of, bounds_of, observations_of

# Takes the size of a vector env, and a seed for libraries that are seeded at construction.
Maker = Callable[[int, int], Any]
_STEP_RESULTS = "observation, reward, terminated, truncated, info"


@dataclass(frozen=True)
class Probe:
    """What an env declares, and what its first reset shows."""

    spaces: Spaces
    bounds: tuple[Floats, Floats]
    teams: tuple[int, ...] = (0,)  # of each agent


@dataclass(frozen=True)
class AdapterArgs:
    """The arguments of every adapter. They cover only the worlds of one process."""

    make: Maker
    seeds: Sequence[int]  # one for each world
    spaces: Spaces
    buffers: Buffers
    metrics: InfoMetrics

    def make_single_envs(self) -> list[Any]:
        return [self.make(1, seed) for seed in self.seeds]


class Adapter(Protocol):
    has_idle_steps: bool  # see `Envs.idle`
    metrics: InfoMetrics

    def __init__(self, args: AdapterArgs) -> None:
        """Makes and resets one world per seed."""

    @staticmethod
    def probe(env: Any) -> Probe: ...

    def step(self) -> None: ...


def _unpacked(returned: Any, call: str, names: str) -> Any:
    if not isinstance(returned, tuple) or len(returned) != names.count(",") + 1:
        raise SpaceError(f"{call} must return ({names})")
    if not isinstance(returned[-1], Mapping):
        raise SpaceError(f"the info from {call} must be a dict, not {returned[-1]!r}")
    return returned


def checked_reset(env: Any, **arguments: Any) -> Any:
    return _unpacked(env.reset(**arguments), "reset", "observation, info")


def checked_step(env: Any, action: Any) -> Any:
    return _unpacked(env.step(action), "step", _STEP_RESULTS)


def _probed(
    observation_space: Any, action_space: Any, observation: Any, mask: Any, *batch: int
) -> Probe:
    """Also checks the first observation and mask, whose first axes are `batch`."""
    observations = observations_of(observation_space)
    actions = actions_of(action_space, mask is not None)
    observations.write(observation, np.empty((*batch, observations.size), observations.dtype))
    actions.write_given_mask(mask, np.empty((*batch, actions.mask_size), np.bool_))
    return Probe(Spaces(observations, actions), bounds_of(observation_space, observations))


def write_rewards(rewards: Any, buffers: Buffers) -> None:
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

    def __init__(self, args: AdapterArgs) -> None:
        self._envs = args.make_single_envs()
        self._spaces, self._buffers, self.metrics = args.spaces, args.buffers, args.metrics
        # Most envs validate a Python int much faster than a numpy one.
        self._int_actions = isinstance(self._envs[0].action_space, gymnasium.spaces.Discrete)
        starts = [self._reset(row, seed=seed) for row, seed in enumerate(args.seeds)]
        self._write([first for first, _ in starts], dict(enumerate(info for _, info in starts)))

    @staticmethod
    def probe(env: Any) -> Probe:
        observation, info = checked_reset(env, seed=0)
        mask = SingleEnvAdapter._mask(env, observation, info)
        return _probed(env.observation_space, env.action_space, observation, mask)

    @staticmethod
    def _mask(env: Any, observation: Any, info: dict[str, Any]) -> Any:
        """Falls back on sb3-contrib's `action_masks`, which is a method or an attribute."""
        if (mask := mask_in(observation, info)) is None and env.has_wrapper_attr("action_masks"):
            mask = env.get_wrapper_attr("action_masks")
            return mask() if callable(mask) else mask
        return mask

    def _reset(self, row: int, **arguments: Any) -> tuple[Any, Any]:
        observation, info = checked_reset(self._envs[row], **arguments)
        self.metrics.add(row, info, stepped=False)
        return observation, info

    def _write(self, observations: Sequence[Any], infos: Mapping[int, Any]) -> None:
        """`infos` has the rows whose info is not empty."""
        spaces, buffers = self._spaces, self._buffers
        spaces.observations.write_each(observations, buffers.observations)
        if spaces.actions.masked or (infos and any("action_mask" in i for i in infos.values())):
            for row, (env, legal) in enumerate(zip(self._envs, buffers.masks, strict=True)):
                mask = self._mask(env, observations[row], infos.get(row, {}))
                spaces.actions.write_given_mask(mask, legal)

    def step(self) -> None:
        """A small env steps in microseconds, so the loop avoids function calls of its own."""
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
        write_rewards(rewards, buffers)
        self._write(observations, infos)


class VectorEnvAdapter:
    """Steps a Gymnasium vector env in any autoreset mode. A step that only resets is idle."""

    def __init__(self, args: AdapterArgs) -> None:
        count, seed = len(args.seeds), args.seeds[0]
        self._env = env = args.make(count, seed)
        self._spaces, self._buffers, self.metrics = args.spaces, args.buffers, args.metrics
        if env.num_envs != count:
            raise SpaceError(f"the factory made {env.num_envs} envs for num_envs={count}")
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.has_idle_steps = self._mode is AutoresetMode.NEXT_STEP
        self._ended = np.zeros(count, np.bool_)
        observations, info = self._start(env, seed)
        self._write(observations, info)
        self.metrics.add_batch(info, ~self._ended)

    @staticmethod
    def _start(env: Any, seed: int) -> Any:
        if hasattr(env, "async_reset"):  # EnvPool takes a seed only when it is made
            return checked_reset(env)
        return checked_reset(env, seed=seed)

    @staticmethod
    def probe(env: Any) -> Probe:
        observations, info = VectorEnvAdapter._start(env, 0)
        spaces = env.single_observation_space, env.single_action_space
        mask = VectorEnvAdapter._mask(env, observations, info)
        return _probed(*spaces, observations, mask, env.num_envs)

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
            space.write_given_mask(rows_of_mask(mask, np.arange(len(buffers.masks))[envs]), legal)
            buffers.masks[envs] = legal

    def step(self) -> None:
        buffers, env = self._buffers, self._env
        actions = self._spaces.actions.as_declared(buffers.actions)
        observations, rewards, terminated, truncated, info = checked_step(env, actions)
        write_rewards(rewards, buffers)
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
            observations, info = checked_reset(env, options={"reset_mask": ended})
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
