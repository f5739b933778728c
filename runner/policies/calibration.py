"""policy.scaling.kind=auto: a scaling from a spell of random play. See docs/policies.md."""

from itertools import islice

import numpy as np
import torch

from runner.envs.batch import Envs, Floats
from runner.envs.random_play import random_play
from runner.policies.scaling import Scaling

STEPS = 256  # of each env
_MOST_ENVS, _MOST_VALUES = 32, 2**23  # that are looked at

_LEVELS = 16  # a feature with more values is a measurement, and any other a flag or a count


def rule(rows: Floats) -> tuple[Floats, Floats]:
    """Each feature's offset and scale, from `[sample, feature]`.

    A measurement gets a deviation of 1.5. The flags share one budget, or a hundred of them would
    drown the few measurements.
    """
    ordered = np.sort(np.ascontiguousarray(rows.T), 1).astype(np.float64)
    low, high = ordered[:, 0], ordered[:, -1]
    measured = (ordered[:, 1:] != ordered[:, :-1]).sum(1) >= _LEVELS
    # What has not varied yet may later: by as much as its own size, or as the other flags do.
    varied = (high - low)[~measured & (high > low)]
    usual = np.median(varied) if len(varied) else 1
    span = np.maximum(1, np.where(high > low, high - low, np.maximum(np.abs(high), usual)))
    share = min(2, 3 / np.sqrt(max(1, (~measured).sum())))
    scale = np.where(measured, 1.5 / np.maximum(ordered.std(1), 1e-12), share / span)
    return ordered.mean(1).astype(np.float32), scale.astype(np.float32)


def calibrate(scaling: Scaling, envs: Envs) -> int:
    """Returns the env steps that it took. Bytes and one-hot fields keep their scale."""
    seen = envs.spaces.observations
    floats = np.repeat([f.kind == "float32" for f in seen.fields], [f.size for f in seen.fields])
    if not floats.any():
        return 0
    count = int(np.clip(_MOST_VALUES // (STEPS * floats.sum()), 1, _MOST_ENVS))
    rows = np.concatenate([s.observations[:count].copy() for s in islice(random_play(envs), STEPS)])
    envs.take_totals()
    seen.require_finite(rows)
    for buffer, found in zip((scaling.offset, scaling.scale), rule(rows[:, floats]), strict=True):
        values = buffer.cpu().clone()
        values[torch.from_numpy(floats)] = torch.from_numpy(found)
        buffer.copy_(values)
    return STEPS * envs.count
