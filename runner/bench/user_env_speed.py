"""`bench --only envs`: times a `runner.Env` against C++ and Gymnasium, and runner's overhead."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import gymnasium
import numpy as np

from runner.bench.measure import Row, config_of, interleaved, ratio, run_command, speed_of

Train = Callable[[Sequence[str]], Row]

_MODULE = "runner.bench.user_envs"
NATIVE_STEPS, GYMNASIUM_STEPS, COLLECT_STEPS = 4_000_000, 300_000, 100_000
# Each game takes the built-in env's recipe in all three forms.
GAMES = {"cartpole": ("CartPole", "CartPole-v1"), "snake": ("Snake", f"{_MODULE}:BenchSnake-v0")}
# With no learning, episodes are as short as those of the bare loop's random actions.
_COLLECT = "env=gym env.id=CartPole-v1 threads=1 algo.learning_rate=0 eval.episodes=0"


def _forms(game: str) -> dict[str, list[str]]:
    class_name, gymnasium_id = GAMES[game]
    shared = [f"recipe={game}/ppo", "eval.episodes=0", f"total_steps={NATIVE_STEPS}"]
    return {
        "C++": [f"env={game}", *shared],
        "runner.Env": ["env=python", f"env.id={_MODULE}:{class_name}", *shared],
        "Gymnasium": [
            "env=gym",
            f"env.id={gymnasium_id}",
            *shared,
            f"total_steps={GYMNASIUM_STEPS}",
        ],
    }


def _training(train: Train, machine: Sequence[str], game: str, repeats: int) -> list[Row]:
    forms = _forms(game)
    calls = {form: partial(train, [*words, *machine]) for form, words in forms.items()}
    speeds = {form: speed_of(runs) for form, runs in interleaved(calls, repeats).items()}
    rates = {form: speed["steps_per_second"] for form, speed in speeds.items()}
    return [
        {"game": game, "form": form, "overrides": " ".join(forms[form]), **speeds[form]}
        | {"over_built_in": rates[form] / rates["C++"]}
        | {"over_gymnasium": rates[form] / rates["Gymnasium"]}
        for form in forms
    ]


def _start(machine: Sequence[str], repeats: int) -> Row:
    """Times whole commands of one update. The training above has filled the cache."""
    forms = {form: words for form, words in _forms("cartpole").items() if form != "Gymnasium"}
    calls = {f: partial(run_command, [*w, *machine, "total_steps=1"]) for f, w in forms.items()}
    seconds = {
        form: statistics.median(run["command_seconds"] for run in runs)
        for form, runs in interleaved(calls, repeats).items()
    }
    return {
        "command_seconds": seconds["C++"],
        "added_seconds": seconds["runner.Env"] - seconds["C++"],
    }


def _bare_steps_per_second(count: int) -> float:
    """Only steps and resets the envs, which are made as a run makes them."""
    envs = [gymnasium.make("CartPole-v1", disable_env_checker=True) for _ in range(count)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    actions = np.random.default_rng(0).integers(2, size=(COLLECT_STEPS // count, count)).tolist()
    start = time.perf_counter()
    for row in actions:
        for env, action in zip(envs, row):  # noqa: B905
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    return len(actions) * count / (time.perf_counter() - start)


def _collect(train: Train, machine: Sequence[str], repeats: int) -> Row:
    words = [*machine, *_COLLECT.split(), f"total_steps={COLLECT_STEPS}"]
    count = config_of(*words).env.num_envs

    def ours() -> float:
        summary = train(words)
        return float(summary["steps"] / summary["seconds_by_step"]["collect"])

    rates = interleaved({"collect": ours, "bare": lambda: _bare_steps_per_second(count)}, repeats)
    collect, bare = max(rates["collect"]), max(rates["bare"])
    return {
        "num_envs": count,
        "steps_per_second": collect,
        "bare_steps_per_second": bare,
        "share_of_bare": ratio(collect, bare),
    }


def measure_envs(train: Train, machine: Sequence[str], repeats: int) -> Row:
    """`train` returns a run's summary, and `machine` has the overrides that choose the hardware."""
    return {
        "training": [row for game in GAMES for row in _training(train, machine, game, repeats)],
        "start": _start(machine, repeats),
        "collect": _collect(train, machine, repeats),
    }
