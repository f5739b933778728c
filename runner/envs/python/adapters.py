"""One adapter for each API. Each makes its envs, resets them, and steps them on a board."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from runner.envs.actions import Actions, mask_in
from runner.envs.batch import Flags, Spaces
from runner.envs.observations import MisfitError
from runner.envs.python.board import Board

# From how many envs are wanted at once, and a seed for a library that takes one only there.
Maker = Callable[[int, int], Any]


@dataclass(frozen=True)
class Glimpse:
    """What one reset shows of an env."""

    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    observation: Any
    mask: Any  # None where it has none
    agents: int = 1
    batch: tuple[int, ...] = ()  # the first axes of the observation and the mask


class Adapter(Protocol):
    idles: bool

    def __init__(self, make: Maker, seeds: Sequence[int], spaces: Spaces, board: Board) -> None:
        """A world for each seed."""

    @staticmethod
    def glimpse(env: Any) -> Glimpse: ...

    def step(self) -> None: ...

    def close(self) -> None: ...


def adapter_for(env: object) -> type[Adapter]:
    if isinstance(env, gymnasium.vector.VectorEnv):
        return Vector
    if isinstance(env, gymnasium.Env):
        return Singles
    if hasattr(env, "possible_agents") and not hasattr(env, "agent_iter"):
        return Parallel
    raise MisfitError(
        f"what was made is a {type(env).__name__}. These work: a gymnasium.Env, a "
        "gymnasium.vector.VectorEnv, and a PettingZoo ParallelEnv"
    )


def _unpacked(returned: Any, call: str, names: str) -> Any:
    if not isinstance(returned, tuple) or len(returned) != names.count(",") + 1:
        raise MisfitError(f"{call} must return ({names})")
    if not isinstance(returned[-1], Mapping):
        raise MisfitError(f"the info from {call} must be a dict, not {returned[-1]!r}")
    return returned


def _reset(env: Any, **arguments: Any) -> Any:
    return _unpacked(env.reset(**arguments), "reset", "observation, info")


def _step(env: Any, action: Any) -> Any:
    return _unpacked(env.step(action), "step", "observation, reward, terminated, truncated, info")


def _write_mask(space: Actions, mask: Any, out: Flags) -> None:
    if (mask is not None) != space.masked:
        raise MisfitError("an action mask must come with every reset and step, or with none")
    if space.masked:
        space.write_mask(mask, out)


def _write_rewards(rewards: Any, board: Board) -> None:
    try:
        with np.errstate(over="ignore"):
            board.rewards[...] = np.asarray(rewards, np.float64).reshape(board.rewards.shape)
    except (TypeError, ValueError):
        raise MisfitError(f"a reward must be one number, but they are {rewards}") from None


class Singles:
    """Gymnasium envs, one after the other."""

    idles = False

    def __init__(self, make: Maker, seeds: Sequence[int], spaces: Spaces, board: Board) -> None:
        self._envs = [make(1, seed) for seed in seeds]
        self._spaces, self._board = spaces, board
        # Python's own ints, which most envs check much sooner than numpy's.
        self._plain = isinstance(self._envs[0].action_space, gymnasium.spaces.Discrete)
        self._show([_reset(env, seed=seed) for env, seed in zip(self._envs, seeds, strict=True)])

    @staticmethod
    def glimpse(env: Any) -> Glimpse:
        observation, info = _reset(env, seed=0)
        return Glimpse(
            env.observation_space,
            env.action_space,
            observation,
            Singles._mask(env, observation, info),
        )

    @staticmethod
    def _mask(env: Any, observation: Any, info: dict[str, Any]) -> Any:
        """Or else by sb3-contrib's convention."""
        if (mask := mask_in(observation, info)) is None and env.has_wrapper_attr("action_masks"):
            return env.get_wrapper_attr("action_masks")()
        return mask

    def _show(self, seen: Sequence[tuple[Any, Any]]) -> None:
        spaces, board = self._spaces, self._board
        spaces.observations.write_each([observation for observation, _ in seen], board.observations)
        if spaces.actions.masked or any("action_mask" in info for _, info in seen):
            for env, shown, legal in zip(self._envs, seen, board.masks, strict=True):
                _write_mask(spaces.actions, self._mask(env, *shown), legal)

    def step(self) -> None:
        board, seen, rewards = self._board, [], []
        actions = self._spaces.actions.as_declared(board.actions)
        board.terminated[...] = board.truncated[...] = False
        for i, action in enumerate(actions.tolist() if self._plain else actions):
            observation, reward, terminated, truncated, info = _step(self._envs[i], action)
            if terminated or truncated:
                (board.terminated if terminated else board.truncated)[i] = True
                self._spaces.observations.write(observation, board.final_observations[i])
                observation, info = _reset(self._envs[i])
            seen.append((observation, info))
            rewards.append(
                reward.item() if isinstance(reward, np.ndarray) and reward.size == 1 else reward
            )
        _write_rewards(rewards, board)
        self._show(seen)

    def close(self) -> None:
        for env in self._envs:
            env.close()


class Vector:
    """A Gymnasium vector env in any autoreset mode. A step that only resets is an idle one."""

    def __init__(self, make: Maker, seeds: Sequence[int], spaces: Spaces, board: Board) -> None:
        self._env = env = make(len(seeds), seeds[0])
        self._spaces, self._board = spaces, board
        if env.num_envs != len(seeds):
            raise MisfitError(f"the factory made {env.num_envs} envs for num_envs={len(seeds)}")
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.idles = self._mode is AutoresetMode.NEXT_STEP
        self._ended = np.zeros(len(seeds), np.bool_)
        self._show(*self._start(env, seeds[0]))

    @staticmethod
    def _start(env: Any, seed: int) -> Any:
        return _reset(env) if hasattr(env, "async_reset") else _reset(env, seed=seed)  # EnvPool

    @staticmethod
    def glimpse(env: Any) -> Glimpse:
        observations, info = Vector._start(env, 0)
        seen, done = env.single_observation_space, env.single_action_space
        return Glimpse(
            seen, done, observations, Vector._mask(env, observations, info), batch=(env.num_envs,)
        )

    @staticmethod
    def _mask(env: Any, observations: Any, info: dict[str, Any], ask: bool = True) -> Any:
        call = getattr(env.unwrapped, "call", None) if ask else None
        mask = mask_in(observations, info)
        if mask is None and call and call("has_wrapper_attr", "action_masks")[0]:
            return np.stack(call("action_masks"))
        return mask

    def _show(self, observations: Any, info: dict[str, Any], envs: Any = slice(None)) -> None:
        board, space = self._board, self._spaces.actions
        self._spaces.observations.write(observations, board.observations)
        if len(legal := board.masks[envs]):
            mask = self._mask(self._env, observations, info, ask=space.masked)
            _write_mask(space, None if mask is None else np.asarray(mask)[envs], legal)
            board.masks[envs] = legal

    def step(self) -> None:
        board, env = self._board, self._env
        actions = self._spaces.actions.as_declared(board.actions)
        observations, rewards, terminated, truncated, info = _step(env, actions)
        _write_rewards(rewards, board)
        board.terminated[...] = terminated
        board.truncated[...] = np.logical_and(truncated, ~board.terminated)
        ended = board.terminated | board.truncated
        if self._mode is AutoresetMode.SAME_STEP:
            self._show(observations, info)
            for i in np.flatnonzero(ended):
                if "final_obs" not in info:
                    raise MisfitError('a same-step autoreset must give info["final_obs"]')
                self._spaces.observations.write(info["final_obs"][i], board.final_observations[i])
            return
        self._show(observations, info, ~ended)  # a final observation may have no legal action
        board.final_observations[ended] = board.observations[ended]
        if self.idles:
            board.idle[...] = board.unfinished[...] = self._ended
            board.terminated[self._ended], board.truncated[self._ended] = True, False
            board.rewards[self._ended] = 0
            self._ended = ended & ~self._ended
        elif ended.any():
            observations, info = _reset(env, options={"reset_mask": ended})
            self._show(observations, info, ended)

    def close(self) -> None:
        self._env.close()


class Parallel:
    """PettingZoo's parallel envs. An agent that is not in its world is idle."""

    idles = True

    def __init__(self, make: Maker, seeds: Sequence[int], spaces: Spaces, board: Board) -> None:
        self._envs = [make(1, seed) for seed in seeds]
        self._spaces, self._board = spaces, board
        names = self._envs[0].possible_agents
        self._rows = [
            {name: i * len(names) + j for j, name in enumerate(names)} for i in range(len(seeds))
        ]
        # What an agent was paid as it joined. That step is idle for it, so its first one pays this.
        self._owed: dict[int, Any] = {}
        board.masks[...] = True
        for env, rows, seed in zip(self._envs, self._rows, seeds, strict=True):
            self._show(env, rows, *_reset(env, seed=seed))

    @staticmethod
    def glimpse(env: Any) -> Glimpse:
        (observations, infos), (first, *others) = _reset(env, seed=0), env.possible_agents
        seen, done = env.observation_space(first), env.action_space(first)
        for other in others:
            if (env.observation_space(other), env.action_space(other)) != (seen, done):
                raise MisfitError(
                    f"{first} and {other} have different spaces, but all agents share one policy. "
                    "Pad the spaces to the same size"
                )
        given, info = observations[env.agents[0]], infos.get(env.agents[0], {})
        return Glimpse(seen, done, given, mask_in(given, info), 1 + len(others))

    def _show(self, env: Any, rows: dict[Any, int], observations: Any, infos: Any) -> None:
        spaces, board = self._spaces, self._board
        for name in env.agents:
            given, row = observations[name], rows[name]
            spaces.observations.write(given, board.observations[row])
            _write_mask(spaces.actions, mask_in(given, infos.get(name, {})), board.masks[row])
        # The absent borrow an observation, so that a scaling measures only real ones.
        for name in rows.keys() - {*env.agents}:
            board.observations[rows[name]] = board.observations[rows[env.agents[0]]]

    def step(self) -> None:
        board, earned = self._board, [0.0] * len(self._board.rewards)
        actions = self._spaces.actions.as_declared(board.actions)
        board.idle[...], board.terminated[...], board.truncated[...] = True, True, False
        for env, rows in zip(self._envs, self._rows, strict=True):
            playing = {name: actions[rows[name]] for name in env.agents}
            observations, rewards, terminated, truncated, infos = _step(env, playing)
            for name in playing:
                row, cut = rows[name], truncated.get(name) and not terminated.get(name)
                board.idle[row], earned[row] = False, rewards.get(name, 0) + self._owed.pop(row, 0)
                board.truncated[row] = cut
                board.terminated[row] = not cut and (terminated.get(name) or name not in env.agents)
                if cut or (board.terminated[row] and name in observations):
                    self._spaces.observations.write(
                        observations[name], board.final_observations[row]
                    )
            over = all(terminated.get(name) or truncated.get(name) for name in env.agents)
            board.unfinished[[*rows.values()]] = not over
            if over:
                observations, infos = _reset(env)
            else:
                self._owed |= {rows[n]: rewards.get(n, 0) for n in env.agents if n not in playing}
            self._show(env, rows, observations, infos)
        _write_rewards(earned, board)

    def close(self) -> None:
        for env in self._envs:
            env.close()
