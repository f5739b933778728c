"""Turns an env's broken contract during a rollout into an error that names the env."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from runner.backends.rollout import Rollout
from runner.envs.batch import Envs, require_finite_rewards
from runner.envs.observations import SpaceError
from runner.errors import EnvError
from runner.extension import native


@contextmanager
def checking_envs(envs: Envs, rollout: Rollout | None = None) -> Iterator[None]:
    """Wraps code that steps `envs`. If it fills a `rollout`, that is checked for NaN and inf."""
    try:
        yield
        # A non-finite observation gives a non-finite value, and values are cheaper to check.
        if rollout and not math.isfinite((rollout.values.sum() + rollout.rewards.sum()).item()):
            envs.spaces.observations.require_finite(rollout.observations.cpu().numpy())
            require_finite_rewards(rollout.rewards.cpu().numpy())
    except native.EnvError as fault:
        raise EnvError(str(fault)) from None
    except SpaceError as mismatch:
        raise EnvError(f"in the env {envs.name}, {mismatch}.") from None
