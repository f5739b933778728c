"""Estimates the observation scaling from random play, for policy.scaling.kind=auto."""

from itertools import islice

import numpy as np
import torch

from runner.envs.batch import Envs, Flags, Floats, Rows
from runner.envs.observations import Observations
from runner.envs.random_play import random_play
from runner.policies.scaling import Scaling

_STEPS = 256  # of each env
_MAX_ENVS, _MAX_VALUES = 32, 2**23  # these bound the sample's memory
_MAX_DISCRETE_VALUES = 16  # a feature with more distinct values is continuous
_MAX_CODE = 31  # bytes that are declared up to 255 but stay this low are codes, and not pixels


def estimate_scaling(observations: Floats) -> tuple[Floats, Floats]:
    """Returns each feature's offset and scale, from `[sample, feature]`.

    A continuous feature gets standard deviation 1.5. Discrete features are scaled by their number,
    so that a hundred flags do not outweigh a few continuous features.
    """
    ordered = np.sort(np.ascontiguousarray(observations.T), 1).astype(np.float64)
    low, high = ordered[:, 0], ordered[:, -1]
    continuous = (ordered[:, 1:] != ordered[:, :-1]).sum(1) >= _MAX_DISCRETE_VALUES
    # A constant feature may vary later, by its own size or as much as the other flags do.
    spans = (high - low)[~continuous & (high > low)]
    typical = np.median(spans) if len(spans) else 1
    span = np.maximum(1, np.where(high > low, high - low, np.maximum(np.abs(high), typical)))
    share = min(2, 3 / np.sqrt(max(1, (~continuous).sum())))
    scale = np.where(continuous, 1.5 / np.maximum(ordered.std(1), 1e-12), share / span)
    return ordered.mean(1).astype(np.float32), scale.astype(np.float32)


def _measured(space: Observations, rows: Rows, least_code: int) -> Flags:
    """Flags the features of the float fields, and of the fields that hold small codes in `rows`."""
    flags = [
        field.kind == "float32"
        or (field.high == 255 and least_code <= rows[:, part].max() <= _MAX_CODE)
        for field, part in zip(space.fields, space.slices, strict=True)
    ]
    return np.repeat(flags, [field.size for field in space.fields])


def calibrate(scaling: Scaling, envs: Envs) -> int:
    """Sets the scaling of floats and small codes, and returns the number of env steps taken."""
    space = envs.spaces.observations
    envs.observe(first := np.zeros((envs.count, space.size), space.dtype))
    # A picture usually shows in the first observation, which saves the random steps.
    if not (candidates := _measured(space, first, 0)).any():
        return 0
    count = int(np.clip(_MAX_VALUES // (_STEPS * candidates.sum()), 1, _MAX_ENVS))
    steps = islice(random_play(envs), _STEPS)
    rows = np.concatenate([step.observations[:count].copy() for step in steps])
    envs.take_totals()
    space.require_finite(rows)
    if (measured := candidates & _measured(space, rows, 1)).any():
        estimates = estimate_scaling(rows[:, measured])
        for buffer, estimate in zip((scaling.offset, scaling.scale), estimates, strict=True):
            values = buffer.cpu().clone()
            values[torch.from_numpy(measured)] = torch.from_numpy(estimate)
            buffer.copy_(values)
    return _STEPS * envs.count
