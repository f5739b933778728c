"""A native env as a Gymnasium vector env."""

import operator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from runner.envs.batch import Flags, Floats
from runner.envs.native import EnvConfig
from runner.errors import InputError, unknown
from runner.extension import native


class NativeVectorEnv(VectorEnv[Floats, ArrayLike, NDArray[Any]]):
    """Resets an env in the step that ends it; `info["final_obs"]` has the last observation."""

    def __init__(
        self, config: EnvConfig, seed: int, threads: int, render_mode: str | None = None
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise unknown("render_mode", str(render_mode), ["rgb_array"])
        kind = config.kind()
        self._spec = spec = kind.spec
        self._batch = native.EnvBatch(kind, config.num_envs, seed, 0, native.Pool(threads))
        self._next_seed = seed
        self.num_envs = config.num_envs
        self.render_mode = render_mode
        self.metadata = {
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "render_modes": ["rgb_array"],
            "render_fps": 15,
        }
        self.single_observation_space = gymnasium.spaces.Box(
            spec.observation_low, spec.observation_high, (spec.observation_size,), np.float32
        )
        self.single_action_space = gymnasium.spaces.Discrete(spec.actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.action_space.seed(seed)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """With no seed: the one given to `make_vec` at first, and then new episodes each time."""
        if options:
            raise InputError(f"reset takes no options, but got {sorted(options)}.")
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise InputError(f"seed={seed!r} must be one integer from 0 to below 2**63.")
        seed = self._next_seed if seed is None else operator.index(seed)
        super().reset(seed=seed)
        self._batch.reset(seed)
        self._next_seed = int(self.np_random.integers(2**63))
        observations = self._new_observations()
        self._batch.observe(observations)
        return observations, {}

    def step(self, actions: ArrayLike) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        actions = np.asarray(actions)
        if actions.dtype.kind not in "iu":
            raise InputError(f"actions must be integers, not {actions.dtype}.")
        observations, final = self._new_observations(), self._new_observations()
        rewards = np.empty(self.num_envs, np.float32)
        terminated, truncated = np.empty((2, self.num_envs), np.bool_)
        try:
            self._batch.step(
                actions.astype(np.int64), observations, rewards, terminated, truncated, final
            )
        except ValueError as error:
            raise InputError(f"{error}.") from None
        ended = terminated | truncated
        info: dict[str, Any] = {}
        if ended.any():
            last = np.full(self.num_envs, None, object)
            for env in np.flatnonzero(ended):
                last[env] = final[env].copy()
            info = {"final_obs": last, "_final_obs": ended, "final_info": {}, "_final_info": ended}
        return observations, rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """One `[y, x, rgb]` picture for each env, where `render_mode` is "rgb_array"."""
        if self.render_mode is None:
            return None
        spec = self._spec
        pictures = np.zeros((self.num_envs, spec.picture_height, spec.picture_width, 3), np.uint8)
        self._batch.draw(pictures)
        return tuple(pictures)

    def _new_observations(self) -> Floats:
        return np.empty((self.num_envs, self._spec.observation_size), np.float32)
