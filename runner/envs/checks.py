"""The checks of `check-env`, which play an env with random actions."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from runner.envs.batch import Envs, EnvSource, Rows, require_finite_rewards
from runner.envs.classes.checks import check_class
from runner.envs.classes.config import ClassEnvConfig
from runner.envs.goals import Goals
from runner.envs.native import EnvConfig
from runner.envs.observations import SpaceError
from runner.envs.python.config import worlds_at_once
from runner.envs.python.envs import closing_envs
from runner.envs.random_play import random_play
from runner.errors import EnvError
from runner.extension import native
from runner.notices import ignore_note

_WORLDS = 8


@dataclass(frozen=True)
class Finding:
    topic: str
    passed: bool | None  # None if there was no time to find out
    detail: str


@dataclass(frozen=True)
class _Trajectory:
    digests: list[bytes]  # one hash per step
    extremes: Rows  # the minimum and the maximum, [2, feature]
    totals: dict[str, float]


def _play(
    opened: AbstractContextManager[Envs], steps: int, seconds: float, show: Callable[[str], None]
) -> _Trajectory:
    """Plays until the steps or the seconds are used up."""
    with opened as envs:
        space, digests, deadline = envs.spaces.observations, [], time.monotonic() + seconds
        low, high = np.full(space.size, np.inf), np.full(space.size, -np.inf)
        for step in islice(random_play(envs), steps):
            played = np.ones(envs.count, np.bool_) if envs.idle is None else ~envs.idle
            finals = step.final_observations[step.truncated & played]
            rows = np.concatenate([step.observations[played], finals]).astype(np.float32)
            space.require_finite(rows)
            require_finite_rewards(step.rewards)
            low = np.minimum(low, rows.min(0, initial=np.inf))
            high = np.maximum(high, rows.max(0, initial=-np.inf))
            digests.append(hashlib.sha256(rows.tobytes() + step.rewards.tobytes()).digest())
            if space.dtype == np.float32:  # reveals a feature that the env never writes
                step.observations[...] = step.final_observations[...] = np.nan
            show(f"step {len(digests):,} of {steps:,}")
            if time.monotonic() > deadline:
                break
        return _Trajectory(digests, np.stack([low, high]), envs.take_totals())


def _bounds(source: EnvSource, played: _Trajectory) -> tuple[bool, str]:
    (low, high), (least, most), space = source.bounds, played.extremes, source.spaces.observations
    for field, part in zip(space.fields, space.slices, strict=True):
        for i in part.start + np.flatnonzero((least < low)[part] | (most > high)[part]):
            reached = least[i] if least[i] < low[i] else most[i]
            declared = f"outside its declared {low[i]:g} to {high[i]:g}"
            return False, f"{field.element_name(i - part.start)} reaches {reached:g}, {declared}"
    return True, f"observations stay inside, from {least.min():g} to {most.max():g}"


def _seeds(played: _Trajectory, again: _Trajectory, other: _Trajectory) -> tuple[bool, str]:
    for step, (first, second) in enumerate(zip(played.digests, again.digests, strict=True)):
        if first != second:
            advice = "Take all randomness from the env's own generator, and keep no global state"
            return False, f"one seed gives two games, from step {step + 1}. {advice}"
    note = "; so does another seed" if played.digests == other.digests else ""
    return True, f"one seed gives the same game twice{note}"


def _resets(source: EnvSource, played: _Trajectory, steps: int) -> tuple[bool | None, str]:
    if not (count := played.totals["episodes"]):
        if len(played.digests) < steps:
            return None, f"no episode ends in the {len(played.digests):,} steps that were played"
        if isinstance(source, EnvConfig) and (limit := source.kind().spec.max_steps) > steps:
            return None, f"no episode ends in {steps:,} steps, but the time limit is {limit:,}"
        advice = "Give the env a time limit with env.max_steps, or try more --steps"
        return False, f"no episode ends in {len(played.digests):,} steps. {advice}"
    length, mean = played.totals["length"] / count, played.totals["return"] / count
    return True, f"{count:,.0f} episodes, of {length:,.1f} steps and return {mean:.4g} on average"


def _goals(envs: Envs, goals: Goals, steps: int) -> tuple[bool, str]:
    for step in islice(random_play(envs), steps):
        ended = (step.terminated | step.truncated)[:, None]
        after = np.where(ended, step.final_observations, step.observations)
        rows = torch.from_numpy(after).float()
        judged = goals.rewards_and_terminations(rows[:, goals.achieved], rows[:, goals.desired])
        rewards, ends = (tensor.numpy() for tensor in judged)
        wrong = ~np.isclose(rewards, step.rewards, 1e-4, 1e-5) | (ends & ~step.terminated)
        for i in np.flatnonzero(wrong):
            return False, (
                f"a step has reward {step.rewards[i]:g} and terminated is {step.terminated[i]}, "
                f"but the goal's rule says {rewards[i]:g} and {ends[i]}"
            )
    return True, "the goal's rule gives the same rewards as the steps"


def check_env(
    source: EnvSource,
    seed: int,
    steps: int,
    pool: native.Pool,
    seconds: float = math.inf,
    notice: Callable[[str], None] = ignore_note,
    show_progress: Callable[[str], None] = ignore_note,
) -> Iterator[Finding]:
    """The first game stops after `seconds`, and the others then take as many steps as it did."""
    worlds = worlds_at_once(source, _WORLDS, pool.threads)

    def opened(seed: int) -> AbstractContextManager[Envs]:
        return closing_envs(source.make(worlds, seed, 0, pool), notice)

    def play(game: int, seed: int, steps: int, seconds: float = math.inf) -> _Trajectory:
        def show(text: str) -> None:
            show_progress(f"playing game {game} of 3: {text}")

        return _play(opened(seed), steps, seconds, show)

    agents = f"; {source.agents} agents" if source.agents > 1 else ""
    yield Finding("spaces", True, f"{source.spaces}{agents}")
    try:
        played = play(1, seed, steps, seconds)
        if (taken := len(played.digests)) < steps:
            notice(
                f"the env is slow, so the checks play {taken:,} steps of each env. "
                f"--steps {steps} plays that many, however long it takes"
            )
        again, other = play(2, seed, taken), play(3, seed ^ 1, taken)
    except (SpaceError, EnvError, native.EnvError) as error:
        hint = " (nan may be a value never written)" if "nan" in str(error) else ""
        yield Finding("values", False, str(error).rstrip(".") + hint)
        return
    yield Finding("values", True, "observations and rewards are finite, and of the right shapes")
    yield Finding("bounds", *_bounds(source, played))
    yield Finding("seeds", *_seeds(played, again, other))
    yield Finding("resets", *_resets(source, played, steps))
    if isinstance(source, ClassEnvConfig):
        yield from (Finding(*found) for found in check_class(source, seed, min(taken, 200)))
    if source.goals:
        with opened(seed) as envs:
            yield Finding("goals", *_goals(envs, source.goals, taken))
