"""A curriculum can change any parameter of a built-in env that leaves its spaces as they are."""

from itertools import islice

import numpy as np
import pytest

from runner.envs.native import EnvConfig, parameter_defaults
from runner.envs.random_play import random_play
from runner.errors import InputError
from runner.extension import native


def other_values(config):
    for parameter in native.env_parameters(config.name):
        changed = np.clip(parameter.initial * 0.6, parameter.low, parameter.high)
        values = {parameter.name: int(changed) if parameter.integer else float(changed)}
        try:
            if parameter.name != "max_steps" and not config.why_not_like(
                config.with_parameters(values)
            ):
                yield values
        except InputError:  # it does not fit the other parameters
            continue


def played(config, steps, values=None):
    envs = config.make(20, 0, 0, native.Pool(1))
    if values:
        envs.set_parameters(values)
    return [(s.rewards.copy(), s.observations.copy()) for s in islice(random_play(envs), steps)]


@pytest.mark.parametrize("name", native.env_names())
def test_a_new_value_leaves_the_running_episodes_as_they_are(name):
    limit = {"max_steps": 2} if "max_steps" in parameter_defaults(name) else {}
    config = EnvConfig(name, 20, limit)
    ((rewards, _),) = played(config, 1)
    for values in other_values(config):
        first, *later = played(config, 6, values)
        assert (first[0] == rewards).all(), values
        assert all(np.isfinite(observations).all() for _, observations in later), values


def test_the_kernels_refuse_parameters_that_change_the_size_of_a_row():
    envs = EnvConfig("snake", 2, {}).make(2, 0, 0, native.Pool(1))
    with pytest.raises(ValueError, match="must keep its spaces"):
        envs.set_parameters({"sight": 4})
