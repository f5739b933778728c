"""A trained policy, for use outside the runner."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from runner.envs.batch import Integers, Spaces
from runner.errors import InputError
from runner.policies.categorical import Categorical
from runner.policies.policy import Policy


class Agent:
    """`policy` is the torch module, on the CPU, with the input scaling inside it."""

    def __init__(self, policy: Policy, spaces: Spaces, greedy: bool, seed: int | None) -> None:
        self.policy = policy.eval()
        self._features = spaces.observation_size
        self._greedy = greedy
        self._random = np.random.default_rng(seed)

    def act(self, observations: ArrayLike, *, greedy: bool | None = None) -> Integers:
        """`[env, feature]` to actions `[env]`, or one observation to one action.

        It samples, or takes the likeliest action, as the run's evaluation did, unless `greedy` says
        otherwise.
        """
        try:
            rows = np.array(observations, np.float32)
        except (TypeError, ValueError):
            raise InputError(
                f"observations must be numbers in an array, not a {type(observations).__name__}. "
                "An env's reset gives (observations, info)."
            ) from None
        if rows.ndim not in (1, 2) or rows.shape[-1] != self._features:
            raise InputError(
                f"observations must have shape [envs, {self._features}] or [{self._features}], "
                f"not {list(rows.shape)}."
            )
        if not np.isfinite(rows).all():
            raise InputError("observations must be finite, but hold NaN or infinity.")
        with torch.inference_mode():
            logits = self.policy(torch.from_numpy(np.atleast_2d(rows)))[0]
            choice = Categorical(logits)
            if self._greedy if greedy is None else greedy:
                actions = choice.likeliest()
            else:
                uniforms = self._random.random(len(logits), np.float32)
                actions = choice.sample(torch.from_numpy(uniforms))
        chosen: Integers = actions.numpy().reshape(rows.shape[:-1])[()]
        return chosen
