"""Lets another library train for a fixed time, and times runner until it has the same score."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from time import perf_counter

from runner.bench.measure import Row, config_of, process_pool, progress, run_here
from runner.bench.peers.jax_learners import Rejax, Rival, Sbx
from runner.bench.published import gymnax_limit

_SCORINGS = 40  # in a whole run of ours
_STRETCHES, _STRETCH_SECONDS = 4, 3.0  # for timing the rival


@dataclass(frozen=True)
class Race:
    rival: type[Rival]
    their_env: str
    scaled_seconds: float  # for the rival
    overrides: str  # ours


def _on_minatar(name: str) -> Race:
    """Rejax steps gymnax's ports, which have a time limit and no sticky actions. So do we."""
    ours = f"env=minatar_{name} env.sticky=0 env.max_steps={gymnax_limit(name)}"
    return Race(Rejax, f"{name.title().replace('_', '')}-MinAtar", 120, ours)


RACES = {
    "mujoco": [
        # The score rises fastest as the learning rate decays, so a race needs a short schedule.
        Race(Sbx, env, 1200, f"env=gym env.id={env} algo=sac total_steps=250_000")
        for env in ("HalfCheetah-v5", "Hopper-v5")
    ],
    "minatar": [_on_minatar(name) for name in ("asterix", "breakout", "freeway", "space_invaders")],
}


def _steps_within(race: Race, seconds: float) -> int:
    """Returns how many steps the rival takes in this time, at the speed of its best stretch."""
    rival, speeds = race.rival(race.their_env, 0), []
    first = steps = rival.train()
    for _ in range(_STRETCHES):
        before, start = steps, perf_counter()
        while (elapsed := perf_counter() - start) < _STRETCH_SECONDS:
            steps = rival.train()
        speeds.append((steps - before) / elapsed)
    return first + round(seconds * max(speeds))


def _theirs(race: Race, steps: int, seed: int) -> Row:
    rival = race.rival(race.their_env, seed)
    while (taken := rival.train()) < steps:
        pass
    return {"steps": taken, "score": rival.score()}


def _ours(race: Race, score: float, seed: int) -> Row:
    words = [*race.overrides.split(), "device=cpu", f"seed={seed}"]
    interval = max(1, config_of(*words).total_steps // _SCORINGS)
    scoring = [f"eval.interval={interval}", f"eval.episodes={race.rival.episodes}"]
    summary = run_here([*words, *scoring, f"stop.at_return={score}"])
    return {
        "seconds": summary["train_seconds"] - summary["seconds_by_step"]["evaluation"],
        "steps": summary["steps"],
        "reached": summary["best"]["return"] >= score,
        "score": summary["best"]["return"],
    }


def _catch_up(race: Race, theirs: list[Row], seeds: range, scale: float) -> Row:
    """A miss of ours counts as the slowest run."""
    score = statistics.median(run["score"] for run in theirs)
    progress(f"{race.rival.name} scored {score:.5g} on {race.their_env}, and runner now trains")
    ours = [_ours(race, score, seed) for seed in seeds]
    middle = sorted(ours, key=lambda run: run["seconds"] if run["reached"] else inf)[len(ours) // 2]
    scaled_seconds = scale * middle["seconds"]
    return {
        "rival": race.rival.name,
        "env": race.their_env,
        "their_scaled_seconds": race.scaled_seconds,
        "their_steps": statistics.median(run["steps"] for run in theirs),
        "their_score": score,
        "scaled_seconds": scaled_seconds,
        "steps": middle["steps"],
        "times_sooner": race.scaled_seconds / scaled_seconds if middle["reached"] else None,
        "seeds_reached": sum(run["reached"] for run in ours),
        "their_runs": theirs,
        "runs": ours,
    }


def run_catching_up(races: Sequence[Race], seeds: range, scale: float, cores: int) -> list[Row]:
    """`scale` turns seconds into scaled seconds.

    The rival's speed is timed while it has every core to itself. Its score depends only on its
    number of steps, so its seeds then train side by side.
    """
    with process_pool(cores) as pool:
        budgets = {}
        for race in races:
            budgets[race] = pool.submit(_steps_within, race, race.scaled_seconds / scale).result()
            progress(f"{race.rival.name} will take {budgets[race]:,} steps of {race.their_env}")
        started = [pool.map(partial(_theirs, race, budgets[race]), seeds) for race in races]
        theirs = [[*runs] for runs in started]
    return [_catch_up(race, runs, seeds, scale) for race, runs in zip(races, theirs, strict=True)]
