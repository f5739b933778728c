"""`bench published`: trains on the field's benchmarks, and shows the published scores beside."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from runner.api import evaluate
from runner.bench.measure import Row, installed, pick, progress, temporary_run
from runner.bench.peak import Peaks


@dataclass(frozen=True)
class Benchmark:
    group: str
    env: str
    overrides: str
    needs: str  # a module
    published: float | None
    scored_in: str = ""  # the overrides of another env to score in, where ours is a port

    @property
    def names(self) -> set[str]:
        """The words of `--only` that select it."""
        return {"all", self.group, f"{self.group}/{self.env}"}


def _mujoco(group: str, overrides: str, **published: float | None) -> list[Benchmark]:
    return [
        Benchmark(group, env, f"env=gym env.id={env}-v5 {overrides}", "mujoco", score)
        for env, score in published.items()
    ]


def gymnax_limit(game: str) -> int:
    """Returns the step limit of gymnax's port of a MinAtar game. The original has none."""
    return 2500 if game == "freeway" else 1000


def _minatar(algo: str, **published: float | None) -> list[Benchmark]:
    return [
        Benchmark(
            f"minatar_{algo}",
            game,
            f"env=minatar_{game} algo={algo}",
            "minatar",
            score,
            f"env=gym env.max_steps={gymnax_limit(game)} "
            f"env.id=minatar.gym:MinAtar/{game.title().replace('_', '')}-v1",
        )
        for game, score in published.items()
    ]


_GYMNAX_PPO = {
    "asterix": 15,
    "breakout": 28,
    "freeway": 58,
    "seaquest": None,
    "space_invaders": 131,
}
# docs/benchmarks.md gives the source of each published score.
BENCHMARKS = [
    *_mujoco("sac", "algo=sac", HalfCheetah=9535, Hopper=2326, Walker2d=3863, Ant=4616),
    *_mujoco("sac_unseen", "algo=sac", InvertedDoublePendulum=9359, Humanoid=6232),
    *_mujoco(
        "sac_100k",
        "algo=sac recipe=mujoco/sac_few_steps",
        HalfCheetah=9815,
        Hopper=2120,
        Walker2d=3299,
        Ant=3196,
    ),
    *_mujoco("td3", "algo=td3", HalfCheetah=9656, Hopper=3606, Walker2d=4718, Ant=5813),
    *_mujoco("ppo", "algo=ppo", HalfCheetah=5819, Hopper=2410, Walker2d=3479, Ant=1327),
    *_minatar("ppo", **_GYMNAX_PPO),
    *_minatar("pqn", **_GYMNAX_PPO),
    Benchmark("atari", "Pong", "env=envpool env.id=Pong-v5", "envpool", 21),
]
_PORT_EPISODES = 100


def _run(benchmark: Benchmark, overrides: Sequence[str], seed: int) -> Row:
    curve: list[tuple[float, ...]] = []

    def note(record: dict[str, float], _: object) -> None:
        if "episode_return" in record:
            curve.append((record["step"], record["seconds"], record["episode_return"]))

    words = ["device=cpu", *benchmark.overrides.split(), *overrides, f"seed={seed}"]
    with temporary_run(words, note) as result:
        score = result.summary["eval_return"]
        if benchmark.scored_in:
            there = [*benchmark.scored_in.split(), f"eval.episodes={_PORT_EPISODES}"]
            score = evaluate(result, *there).mean
    kept = pick(result.summary, "backend", "steps", "train_seconds", "eval_return")
    return {"seed": seed, "score": score, **kept, "curve": curve}


def measure_published(
    benchmarks: Sequence[Benchmark], overrides: Sequence[str], seeds: range
) -> Row:
    peaks, rows = Peaks.of_all_cores(), list[Row]()
    for benchmark in (each for each in benchmarks if installed(each.needs)):
        name, runs = f"{benchmark.group}/{benchmark.env}", []
        for seed in seeds:
            runs.append(run := _run(benchmark, overrides, seed))
            progress(f"{name}, seed {seed}: {run['score']:.5g} after {run['train_seconds']:.0f} s")
            peaks.measure()
        scores = [run["score"] for run in runs]
        medians = ("steps", "train_seconds", "score")
        rows.append(
            {
                "benchmark": name,
                "overrides": benchmark.overrides,
                **{key: statistics.median(run[key] for run in runs) for key in medians},
                "lowest": min(scores),
                "highest": max(scores),
                "published": benchmark.published,
                "runs": runs,
            }
        )
    for row in rows:
        row["scaled_seconds"] = peaks.scaled(row["train_seconds"])
    return peaks.header() | {"overrides": [*overrides], "benchmarks": rows}
