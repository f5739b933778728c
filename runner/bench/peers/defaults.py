"""Compares our PPO defaults with Stable-Baselines3's, on envs that no search has used."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import gymnasium
import torch

from runner.api import load
from runner.bench.episodes import mean_return
from runner.bench.measure import Row, process_pool, progress, temporary_run
from runner.envs.actions import mask_in


class Task(NamedTuple):
    id: str
    needs: str  # a module
    episodes: int  # to score; short and noisy episodes need more


# Never tune a recipe on these.
SET_ASIDE = (
    Task("Blackjack-v1", "gymnasium", 10_000),
    Task("FrozenLake8x8-v1", "gymnasium", 200),
    Task("Taxi-v4", "gymnasium", 100),
    Task("MountainCarContinuous-v0", "gymnasium", 20),
    Task("BipedalWalker-v3", "Box2D", 10),
    Task("minigrid:MiniGrid-LavaGapS5-v0", "minigrid", 100),
    Task("popgym:popgym-CountRecallEasy-v0", "popgym", 200),
    Task("popgym:popgym-MineSweeperEasy-v0", "popgym", 1000),
    Task("InvertedDoublePendulum-v5", "mujoco", 20),
    Task("Swimmer-v5", "mujoco", 10),
)
STEPS = 102_400  # whole rollouts in both libraries


def _better_score(
    make_env: Callable[[], gymnasium.Env[Any, Any]], act: Callable[..., Any], episodes: int
) -> float:
    """Greedy actions suit some envs and sampled ones others, so each library gets its better."""
    return max(mean_return(make_env(), partial(act, greedy=g), episodes) for g in (True, False))


def _ours(task: Task, steps: int, seed: int) -> float:
    torch.set_num_threads(1)  # for the scoring, since each core has a run of its own
    words = ["env=gym", f"env.id={task.id}", f"total_steps={steps}", f"seed={seed}"]
    with temporary_run([*words, "device=cpu", "threads=1", "eval.episodes=0"]) as result:
        agent = load(result, seed=seed)

    def act(observation: Any, info: dict[str, Any], greedy: bool) -> Any:
        return agent.act(observation, greedy=greedy, mask=mask_in(observation, info))

    return _better_score(partial(gymnasium.make, task.id), act, task.episodes)


def _make_flat(env_id: str) -> gymnasium.Env[Any, Any]:
    """Stable-Baselines3 takes neither text nor a Tuple as an observation."""
    env = gymnasium.make(env_id)
    if env_id.startswith("minigrid:"):
        env = gymnasium.wrappers.FilterObservation(env, ["direction", "image"])
    return gymnasium.wrappers.FlattenObservation(env)


def _theirs(task: Task, steps: int, seed: int) -> float:
    torch.set_num_threads(1)
    env = _make_flat(task.id)
    model = import_module("stable_baselines3").PPO("MlpPolicy", env, seed=seed, device="cpu")
    model.learn(steps)

    def act(observation: Any, _: dict[str, Any], greedy: bool) -> Any:
        action = model.predict(observation, deterministic=greedy)[0]
        return action if action.ndim else action.item()

    return _better_score(partial(_make_flat, task.id), act, task.episodes)


def compare_defaults(tasks: Sequence[Task], seeds: range, cores: int) -> list[Row]:
    """Returns each env's median scores. Nothing is timed, so each core trains a run of its own."""
    learners, rows = {"runner": _ours, "stable_baselines3": _theirs}, []
    with process_pool(cores) as pool:
        runs = {
            (task, name): pool.map(partial(learner, task, STEPS), seeds)
            for task in tasks
            for name, learner in learners.items()
        }
        for task in tasks:
            scores = {name: [*runs[task, name]] for name in learners}
            medians = {name: statistics.median(each) for name, each in scores.items()}
            rows.append({"env": task.id, "steps": STEPS, **medians, "scores": scores})
            progress(f"{task.id}: " + ", ".join(f"{k} {v:.4g}" for k, v in medians.items()))
    return rows
