"""A native env as a Gymnasium vector env, and one world of it as a Gymnasium env."""

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from runner.envs.batch import Flags, Floats, Rows
from runner.envs.native import EnvConfig
from runner.envs.totals import means
from runner.errors import InputError, unknown
from runner.extension import native


class NativeVectorEnv(VectorEnv[Rows, ArrayLike, NDArray[Any]]):
    """Resets an env in the step that ends it, and puts the last observation in `info["final_obs"]`.

    If actions are masked, `info["action_mask"]` has a flag for each choice of each part. In a
    multi-agent world, each agent is one of `num_envs`. If they take turns, `info["to_move"]` flags
    those whose actions the next step uses.
    """

    metadata = {  # noqa: RUF012
        "autoreset_mode": AutoresetMode.SAME_STEP,
        "render_modes": ["rgb_array"],
        "render_fps": 15,
    }

    def __init__(
        self, config: EnvConfig, seed: int, threads: int, render_mode: str | None = None
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise unknown("render_mode", str(render_mode), ["rgb_array"])
        self._envs = config.make(config.num_envs, seed, 0, native.Pool(threads))
        self.num_envs, self._batch, self._spaces = self._envs.count, self._envs.batch, config.spaces
        self._next_seed, self._agents, self._turn_based = seed, config.agents, config.turn_based
        self.render_mode = render_mode
        self.single_observation_space, self.single_action_space = map(
            copy.deepcopy, config.gymnasium_spaces()
        )
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.action_space.seed(seed)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Rows, dict[str, Any]]:
        """Without a seed, the first reset uses that of `make_vec`, and later ones draw new ones."""
        if options:
            raise InputError(f"reset takes no options, but got {sorted(options)}.")
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise InputError(f"seed={seed!r} must be one integer from 0 to below 2**63.")
        seed = self._next_seed if seed is None else int(seed)
        super().reset(seed=seed)
        self._batch.reset(seed)
        self._next_seed = int(self.np_random.integers(2**63))
        observations = self._new_observations()
        self._batch.observe(observations)
        return self._shaped(observations), self._info()

    def step(self, actions: ArrayLike) -> tuple[Rows, Floats, Flags, Flags, dict[str, Any]]:
        """Continuous actions are clipped to their bounds, as in Gymnasium's own envs."""
        actions, space = np.asarray(actions), self._spaces.actions
        if actions.dtype.kind not in ("iu" if space.choices else "iuf"):
            wanted = "integers" if space.choices else "numbers"
            raise InputError(f"actions must be {wanted}, not {actions.dtype}.")
        if actions.shape != (shape := (self.num_envs, *space.shape)):
            raise InputError(f"actions must have shape {[*shape]}, not {[*actions.shape]}.")
        rows = actions.reshape(self.num_envs, -1)
        if not space.choices:
            rows = rows.clip(space.low, space.high)
        rows = rows.astype(space.dtype, "C")
        observations, final = self._new_observations(), self._new_observations()
        rewards = np.empty(self.num_envs, np.float32)
        terminated, truncated = np.empty((2, self.num_envs), np.bool_)
        try:
            self._batch.step(rows, observations, rewards, terminated, truncated, final)
        except ValueError as error:
            raise InputError(f"{error}.") from None
        ended = terminated | truncated
        info = self._info()
        if ended.any():
            last = np.full(self.num_envs, None, object)
            for env in np.flatnonzero(ended):
                last[env] = self._shaped(final)[env].copy()
            info |= {"final_obs": last, "_final_obs": ended, "final_info": {}, "_final_info": ended}
        return self._shaped(observations), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """Returns one `[y, x, rgb]` picture per world if `render_mode` is "rgb_array"."""
        return None if self.render_mode is None else tuple(self._envs.draw())

    def take_metrics(self) -> dict[str, float]:
        """Returns the env's own metrics, averaged over the episodes since the last call."""
        found = means(self._envs.take_totals())
        return {name: found[name] for name in found if name not in ("return", "length")}

    def _new_observations(self) -> Rows:
        observations = self._spaces.observations
        return np.empty((self.num_envs, observations.size), observations.dtype)

    def _shaped(self, rows: Rows) -> Rows:
        space: Any = self.observation_space
        return rows.reshape(space.shape).astype(space.dtype, copy=False)

    def _info(self) -> dict[str, Any]:
        info, space = {}, self._spaces.actions
        try:
            if self._turn_based:
                self._batch.to_move(movers := np.empty(self.num_envs // self._agents, np.int64))
                info["to_move"] = (movers[:, None] == np.arange(self._agents)).ravel()
            if space.masked:
                info["action_mask"] = np.empty((self.num_envs, space.mask_size), np.bool_)
                self._batch.mask(info["action_mask"])
        except native.EnvError as fault:
            raise InputError(str(fault)) from None
        return info | {f"_{key}": np.ones(self.num_envs, np.bool_) for key in info}


class OneWorld(gymnasium.Env[Any, Any]):
    """One world. With several agents, arrays gain an agent axis and the reward is their mean."""

    metadata = NativeVectorEnv.metadata

    def __init__(self, world: NativeVectorEnv) -> None:
        self._world = world
        self.render_mode = world.render_mode
        self._rows = slice(None) if world.num_envs > 1 else 0
        if world.num_envs > 1:
            self.observation_space, self.action_space = world.observation_space, world.action_space
        else:
            self.observation_space = world.single_observation_space
            self.action_space = world.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        own = int(self.np_random.integers(2**63))
        observations, info = self._world.reset(seed=own, options=options)
        return observations[self._rows], self._info(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = np.asarray(action) if self._rows else np.asarray(action)[None]
        observations, rewards, terminated, truncated, info = self._world.step(actions)
        own = self._info(info)
        if "final_obs" in info:
            observations = np.stack(info["final_obs"])
            own |= self._world.take_metrics()
        ends = bool(terminated[0]), bool(truncated[0])
        return observations[self._rows], float(rewards.mean()), *ends, own

    def _info(self, info: dict[str, Any]) -> dict[str, Any]:
        keys = (key for key in ("action_mask", "to_move") if key in info)
        return {key: info[key][self._rows].astype(np.int8) for key in keys}

    def render(self) -> Any:
        pictures = self._world.render()
        return pictures and pictures[0]
