"""Importing this module registers each C++ env with Gymnasium, as `runner/NAME-v0`.

`gymnasium.make("runner.gym:runner/pong-v0")` does the import itself, and so does `make_vec`.
"""

from typing import Any

import gymnasium
import numpy as np

from runner.api import make_vec
from runner.envs.vector import NativeVectorEnv
from runner.extension import native


class NativeEnv(gymnasium.Env[Any, Any]):
    """One world. With several agents, arrays gain an agent axis and the reward is their mean."""

    metadata = NativeVectorEnv.metadata

    def __init__(self, name: str, **keywords: Any) -> None:
        self._world = world = make_vec(name, 1, threads=1, **keywords)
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
        if "final_obs" in info:
            observations = np.stack(info["final_obs"])
        ends = bool(terminated[0]), bool(truncated[0])
        return observations[self._rows], float(rewards.mean()), *ends, self._info(info)

    def _info(self, info: dict[str, Any]) -> dict[str, Any]:
        if "action_mask" not in info:
            return {}
        return {"action_mask": info["action_mask"][self._rows].astype(np.int8)}

    def render(self) -> Any:
        pictures = self._world.render()
        return pictures and pictures[0]


for _name in native.env_names():
    gymnasium.register(
        f"runner/{_name}-v0",
        "runner.gym:NativeEnv",
        vector_entry_point="runner.api:make_vec",
        kwargs={"name": _name},
    )
