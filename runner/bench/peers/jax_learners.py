"""SBX's SAC and Rejax's PPO, with the settings that their authors recommend."""

import os
from importlib import import_module
from typing import Any, ClassVar, Protocol

import gymnasium

from runner.bench.episodes import mean_return

# The settings of Rejax's own MinAtar benchmark, benchmark/breakout_1m.yaml in its repository.
_REJAX_PPO = {
    "agent_kwargs": {"activation": "tanh"},
    "num_envs": 32,
    "num_steps": 32,
    "num_epochs": 4,
    "num_minibatches": 4,
    "learning_rate": 2.567e-4,
    "max_grad_norm": 1,
    "gamma": 0.995,
    "gae_lambda": 0.95,
    "clip_eps": 0.2,
    "ent_coef": 0.01,
    "vf_coef": 0.5,
}
_REJAX_STEPS_PER_CALL = 32_768


class Rival(Protocol):
    name: ClassVar[str]
    episodes: ClassVar[int]  # for a score

    def __init__(self, env_id: str, seed: int) -> None:
        """Compiles the learner, and takes the steps that this needs."""

    def train(self) -> int:
        """Trains for under a second, and returns the number of env steps since the start."""

    def score(self) -> float: ...


class Sbx:
    name: ClassVar[str] = "sbx"
    episodes: ClassVar[int] = 16

    def __init__(self, env_id: str, seed: int) -> None:
        os.environ["JAX_PLATFORMS"] = "cpu"
        self._env_id = env_id
        # This is the RL Zoo's `learning_starts` for MuJoCo. The rest are the defaults.
        self._model = import_module("sbx").SAC(
            "MlpPolicy", env_id, learning_starts=10_000, seed=seed
        )
        self._model.learn(10_010)

    def train(self) -> int:
        return int(self._model.learn(50, reset_num_timesteps=False).num_timesteps)

    def score(self) -> float:
        def act(observation: Any, _: dict[str, Any]) -> Any:
            return self._model.predict(observation, deterministic=True)[0]

        return mean_return(gymnasium.make(self._env_id), act, self.episodes)


class Rejax:
    name: ClassVar[str] = "rejax"
    episodes: ClassVar[int] = 128  # Rejax's own evaluation plays this many.

    def __init__(self, env_id: str, seed: int) -> None:
        os.environ["JAX_PLATFORMS"] = "cpu"
        self._jax = jax = import_module("jax")
        steps = dict.fromkeys(("total_timesteps", "eval_freq"), _REJAX_STEPS_PER_CALL)
        self._ppo = import_module("rejax").PPO.create(
            env=env_id, skip_initial_evaluation=True, **steps, **_REJAX_PPO
        )
        silent = self._ppo.replace(eval_callback=lambda *_: None)
        self._train = jax.jit(lambda state: silent.train(train_state=state)[0])
        # The first call changes some dtypes, so the second compiles again.
        self._state = self._train(self._ppo.init_state(jax.random.key(seed)))
        self.train()

    def train(self) -> int:
        self._state = self._jax.block_until_ready(self._train(self._state))
        return int(self._state.global_step)

    def score(self) -> float:
        _, returns = self._ppo.eval_callback(self._ppo, self._state, self._jax.random.key(2**30))
        return float(returns.mean())
