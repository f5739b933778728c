"""An env that breaks its contract in the middle of a rollout, put in the user's terms."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from runner.backends.rollout import Rollout
from runner.envs.batch import Envs
from runner.envs.observations import MisfitError
from runner.errors import TrainingError
from runner.extension import native


@contextmanager
def env_faults(envs: Envs, rollout: Rollout | None = None) -> Iterator[None]:
    """Around steps of `envs`, which may fill `rollout`."""
    try:
        yield
        # An observation that is not finite spoils its value, and the values are far fewer.
        if rollout and not math.isfinite(rollout.values.sum().item()):
            envs.spaces.observations.require_finite(rollout.observations.cpu().numpy())
    except native.EnvError as fault:
        raise TrainingError(str(fault)) from None
    except MisfitError as misfit:
        raise TrainingError(f"in the env {envs.name}, {misfit}.") from None
