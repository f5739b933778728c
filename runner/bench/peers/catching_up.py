"""Lets another library train for a fixed time, and times runner until it has the same score."""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from math import inf

from runner.bench.measure import Row, config_of, progress, run_here
from runner.bench.peers.jax_learners import EPISODES, train_rejax, train_sbx
from runner.bench.published import gymnax_limit
from runner.orphans import end_with_parent

_SCORINGS = 40  # in a whole run of ours


@dataclass(frozen=True)
class Race:
    rival: str  # its module
    train: Callable[[str, float, int], Row]
    their_env: str
    scaled_seconds: float  # for the rival
    overrides: str  # ours


def _on_minatar(name: str) -> Race:
    """Rejax steps gymnax's ports, which have a time limit and no sticky actions. So do we."""
    ours = f"env=minatar_{name} env.sticky=0 env.max_steps={gymnax_limit(name)}"
    return Race("rejax", train_rejax, f"{name.title().replace('_', '')}-MinAtar", 120, ours)


RACES = {
    "mujoco": [
        # The score rises fastest as the learning rate decays, so a race needs a short schedule.
        Race("sbx", train_sbx, env, 1200, f"env=gym env.id={env} algo=sac total_steps=250_000")
        for env in ("HalfCheetah-v5", "Hopper-v5")
    ],
    "minatar": [_on_minatar(name) for name in ("asterix", "breakout", "freeway", "space_invaders")],
}


def _theirs(race: Race, seconds: float, seed: int) -> Row:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), end_with_parent) as process:
        return process.submit(race.train, race.their_env, seconds, seed).result()


def _ours(race: Race, score: float, seed: int) -> Row:
    words = [*race.overrides.split(), "device=cpu", f"seed={seed}"]
    interval = max(1, config_of(*words).total_steps // _SCORINGS)
    scoring = [f"eval.interval={interval}", f"eval.episodes={EPISODES[race.rival]}"]
    summary = run_here([*words, *scoring, f"stop.at_return={score}"])
    return {
        "seconds": summary["train_seconds"] - summary["seconds_by_step"]["evaluation"],
        "steps": summary["steps"],
        "reached": summary["best"]["return"] >= score,
        "score": summary["best"]["return"],
    }


def catch_up(race: Race, seeds: range, scale: float) -> Row:
    """`scale` turns seconds into scaled seconds. A miss of ours counts as the slowest run."""
    seconds = race.scaled_seconds / scale
    progress(f"{race.rival} trains on {race.their_env} for {seconds:.0f} s with each seed")
    theirs = [_theirs(race, seconds, seed) for seed in seeds]
    score = statistics.median(run["score"] for run in theirs)
    ours = [_ours(race, score, seed) for seed in seeds]
    middle = sorted(ours, key=lambda run: run["seconds"] if run["reached"] else inf)[len(ours) // 2]
    return {
        "rival": race.rival,
        "env": race.their_env,
        "their_scaled_seconds": race.scaled_seconds,
        "their_steps": statistics.median(run["steps"] for run in theirs),
        "their_score": score,
        "scaled_seconds": scale * middle["seconds"],
        "steps": middle["steps"],
        "times_sooner": seconds / middle["seconds"] if middle["reached"] else None,
        "seeds_reached": sum(run["reached"] for run in ours),
        "their_runs": theirs,
        "runs": ours,
    }
