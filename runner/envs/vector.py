"""A C++ env as a Gymnasium vector env, which `runner.make_vec` returns."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from runner.envs.batch import Flags, Floats, Rows
from runner.envs.native import EnvConfig
from runner.errors import InputError, unknown
from runner.extension import native


def _action_space(spec: native.Spec) -> gymnasium.Space[Any]:
    if spec.controls:
        return gymnasium.spaces.Box(spec.control_low, spec.control_high, (spec.controls,))
    if len(spec.choices) > 1:
        return gymnasium.spaces.MultiDiscrete(spec.choices)
    return gymnasium.spaces.Discrete(spec.choices[0])


class NativeVectorEnv(VectorEnv[Rows, ArrayLike, NDArray[Any]]):
    """Resets an env in the step that ends it, and puts the last observation in `info["final_obs"]`.

    If actions are masked, `info["action_mask"]` has a flag for each choice of each part. In a
    multi-agent world, each agent is one of `num_envs`.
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
        kind = config.kind()
        self._spec = spec = kind.spec
        self.num_envs = config.num_envs * spec.agents
        self._batch = native.EnvBatch(kind, self.num_envs, seed, 0, native.Pool(threads))
        self._spaces = config.spaces
        self._next_seed = seed
        self.render_mode = render_mode
        self.single_observation_space = gymnasium.spaces.Box(
            spec.observation_low,
            spec.observation_high,
            spec.observation_shape,
            np.uint8 if spec.observation_bytes else np.float32,
        )
        self.single_action_space = _action_space(spec)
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
        return self._shaped(observations), self._mask_info()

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
        info = self._mask_info()
        if ended.any():
            last = np.full(self.num_envs, None, object)
            for env in np.flatnonzero(ended):
                last[env] = self._shaped(final)[env].copy()
            info |= {"final_obs": last, "_final_obs": ended, "final_info": {}, "_final_info": ended}
        return self._shaped(observations), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """Returns one `[y, x, rgb]` picture per world if `render_mode` is "rgb_array"."""
        if self.render_mode is None:
            return None
        spec = self._spec
        worlds = self.num_envs // spec.agents
        pictures = np.zeros((worlds, spec.picture_height, spec.picture_width, 3), np.uint8)
        self._batch.draw(pictures)
        return tuple(pictures)

    def _new_observations(self) -> Rows:
        observations = self._spaces.observations
        return np.empty((self.num_envs, observations.size), observations.dtype)

    def _shaped(self, rows: Rows) -> Rows:
        return rows.reshape(self.num_envs, *self._spaces.observations.fields[0].shape)

    def _mask_info(self) -> dict[str, Any]:
        if not self._spaces.actions.masked:
            return {}
        legal = np.empty((self.num_envs, self._spaces.actions.mask_size), np.bool_)
        try:
            self._batch.mask(legal)
        except native.EnvError as fault:
            raise InputError(str(fault)) from None
        return {"action_mask": legal, "_action_mask": np.ones(self.num_envs, np.bool_)}
