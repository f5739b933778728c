"""Plays any env at random, and holds what it gives to the contract."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from runner.envs.batch import EnvSource, Rows, require_finite_rewards
from runner.envs.goals import Goals
from runner.envs.observations import MisfitError
from runner.envs.random_play import random_play
from runner.errors import EnvError
from runner.extension import native

_WORLDS = 8


@dataclass(frozen=True)
class Finding:
    topic: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class _Game:
    digests: list[bytes]  # of each step
    extremes: Rows  # [2, feature]
    totals: dict[str, float]


def _play(source: EnvSource, seed: int, steps: int, pool: native.Pool) -> _Game:
    seen, digests = source.spaces.observations, []
    low, high = np.full(seen.size, np.inf), np.full(seen.size, -np.inf)
    with closing(source.make(_WORLDS, seed, 0, pool)) as envs:
        for step in islice(random_play(envs), steps):
            played = np.ones(envs.count, np.bool_) if envs.idle is None else ~envs.idle
            finals = step.final_observations[step.truncated & played]
            rows = np.concatenate([step.observations[played], finals]).astype(np.float32)
            seen.require_finite(rows)
            require_finite_rewards(step.rewards)
            low = np.minimum(low, rows.min(0, initial=np.inf))
            high = np.maximum(high, rows.max(0, initial=-np.inf))
            digests.append(hashlib.sha256(rows.tobytes() + step.rewards.tobytes()).digest())
            if seen.dtype == np.float32:  # so that a value which the env leaves unwritten shows
                step.observations[...] = step.final_observations[...] = np.nan
        return _Game(digests, np.stack([low, high]), envs.take_totals())


def _bounds(source: EnvSource, game: _Game) -> Finding:
    (low, high), (least, most), seen = source.bounds, game.extremes, source.spaces.observations
    for field, part in zip(seen.fields, seen.slices, strict=True):
        for i in part.start + np.flatnonzero((least < low)[part] | (most > high)[part]):
            index = [int(n) for n in np.unravel_index(i - part.start, field.shape)]
            reached = least[i] if least[i] < low[i] else most[i]
            declared = f"outside its declared {low[i]:g} to {high[i]:g}"
            return Finding(
                "bounds", False, f"{field.name}{index or ''} reaches {reached:g}, {declared}"
            )
    return Finding(
        "bounds", True, f"observations stay inside, from {least.min():g} to {most.max():g}"
    )


def _repeatability(game: _Game, again: _Game, other: _Game) -> Finding:
    for step, (first, second) in enumerate(zip(game.digests, again.digests, strict=True)):
        if first != second:
            advice = "Take all randomness from the env's own generator, and keep no global state"
            return Finding(
                "seeds", False, f"one seed gives two games, from step {step + 1}. {advice}"
            )
    note = "; so does another seed" if game.digests == other.digests else ""
    return Finding("seeds", True, f"one seed gives the same game twice{note}")


def _resets(game: _Game) -> Finding:
    if not (count := game.totals["episodes"]):
        advice = "Give the env a time limit, or try more --steps"
        return Finding("resets", False, f"no episode ends in {len(game.digests):,} steps. {advice}")
    length, earned = game.totals["length"] / count, game.totals["return"] / count
    return Finding(
        "resets",
        True,
        f"{count:,.0f} episodes, of {length:,.1f} steps and return {earned:.4g} on average",
    )


def _goals(source: EnvSource, goals: Goals, seed: int, steps: int, pool: native.Pool) -> Finding:
    with closing(source.make(_WORLDS, seed, 0, pool)) as envs:
        for step in islice(random_play(envs), steps):
            ended = (step.terminated | step.truncated)[:, None]
            after = np.where(ended, step.final_observations, step.observations).astype(np.float32)
            judged = goals.judged(
                *(torch.from_numpy(after[:, at]) for at in (goals.achieved, goals.desired))
            )
            rewards, ends = (tensor.numpy() for tensor in judged)
            if (
                wrong := ~np.isclose(rewards, step.rewards, 1e-4, 1e-5) | (ends & ~step.terminated)
            ).any():
                i = wrong.argmax()
                return Finding(
                    "goals",
                    False,
                    f"a step pays {step.rewards[i]:g} and terminated is {step.terminated[i]}, "
                    f"but the goal's rule says {rewards[i]:g} and {ends[i]}",
                )
    return Finding("goals", True, "the goal's rule gives the rewards that the steps pay")


def check_env(source: EnvSource, seed: int, steps: int, pool: native.Pool) -> Iterator[Finding]:
    yield Finding(
        "spaces", True, f"{source.spaces}" + f"; {source.agents} agents" * (source.agents > 1)
    )
    try:
        game, again, other = (_play(source, each, steps, pool) for each in (seed, seed, seed ^ 1))
    except (MisfitError, EnvError, native.EnvError) as misfit:
        yield Finding(
            "values",
            False,
            f"{misfit}".rstrip(".")
            + " (nan may be a value never written)" * ("nan" in f"{misfit}"),
        )
        return
    yield Finding("values", True, "observations and rewards are finite, and of the right shapes")
    yield _bounds(source, game)
    yield _repeatability(game, again, other)
    yield _resets(game)
    if source.goals:
        yield _goals(source, source.goals, seed, steps, pool)
