"""Plays a native env at the ends of its parameters' ranges."""

import itertools

import numpy as np

import runner
from runner.extension import native


def corners(name, skip):
    """Every combination of lowest and highest values; those in `skip` keep their defaults."""
    ranges = {
        p.name: (int(p.low), int(p.high)) if p.integer else (p.low, p.high)
        for p in native.env_parameters(name)
        if p.name not in skip
    }
    return [dict(zip(ranges, ends, strict=True)) for ends in itertools.product(*ranges.values())]


def play_in_bounds(name, parameters, steps):
    envs = runner.make_vec(name, 4, threads=1, render_mode="rgb_array", **parameters)
    seen = [*envs.reset()[0]]
    for _ in range(steps):
        observations, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
        assert np.isfinite(rewards).all(), parameters
        ended = terminated | truncated
        seen += [*observations, *(info["final_obs"][ended] if ended.any() else [])]
    space = envs.single_observation_space
    assert ((space.low <= seen) & (seen <= space.high)).all(), parameters
    envs.render()  # for the sanitizers
