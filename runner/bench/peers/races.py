"""Times runner and other libraries until they reach the threshold of a classic task."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf

from runner.agents.agent import Agent
from runner.bench.matrix import GYMNASIUM_IDS
from runner.bench.measure import Row, config_of, process_pool, progress, temporary_run
from runner.bench.peers.learners import LEARNERS, ZOO, Task, run_learner
from runner.bench.peers.stopwatch import Stopwatch
from runner.config.groups import group_options
from runner.policies.policy import Policy


def _ours(task: Task, words: Sequence[str], seed: int) -> Row:
    words = [*words, f"algo={task.algo}", f"seed={seed}", "device=cpu", "eval.episodes=0"]
    stopwatch, total = Stopwatch(task.env, task.threshold), config_of(*words).total_steps

    def look(record: dict[str, float], policy: Policy) -> bool:
        act, steps = Agent(policy, task.env, greedy=True, seed=0).act, int(record["step"])
        return stopwatch.is_over(act, steps, record["seconds"], last=steps >= total)

    with temporary_run(words, look):
        return stopwatch.result


def _on_gymnasium(task: Task) -> list[str]:
    """Returns overrides for Gymnasium's env, with the C++ env's recipe if it has none."""
    own = f"gym/{task.gymnasium_id}/{task.algo}"
    recipe = own if own in group_options()["recipe"] else f"{task.env}/{task.algo}"
    envs = config_of(f"env={task.env}", f"algo={task.algo}", f"recipe={recipe}").env.num_envs
    where = ["env=gym", f"env.id={task.gymnasium_id}", f"env.num_envs={envs}", "env.workers=0"]
    return [*where, f"recipe={recipe}"]


def _theirs(name: str, task: Task, seeds: range) -> list[Row]:
    with process_pool(1) as process:
        return process.submit(run_learner, name, task, seeds).result()


def _side(runs: list[Row]) -> Row:
    """Returns the median run. A run that misses the threshold counts as the slowest."""
    ordered = sorted(runs, key=lambda run: run["seconds"] if run["reached"] else inf)
    middle = ordered[len(runs) // 2]
    return middle | {"seeds_reached": sum(run["reached"] for run in runs), "runs": runs}


def run_races(libraries: Sequence[str], seeds: range, cores: int) -> list[Row]:
    """Runner trains twice: on its C++ env, and on Gymnasium's env as the others do."""
    tasks = [
        Task(env, GYMNASIUM_IDS[env], algo, threshold)
        for env, algo in ZOO
        if (threshold := config_of(f"env={env}").env.solved_at) is not None
        and any((env, algo) in LEARNERS[name].tasks for name in libraries)
    ]
    rows: dict[Task, Row] = {}
    for task in tasks:
        rows[task] = {"env": task.env, "algo": task.algo, "threshold": task.threshold}
        for side, words in (("native", [f"env={task.env}"]), ("gymnasium", _on_gymnasium(task))):
            rows[task][side] = _side([_ours(task, words, seed) for seed in seeds])

    def race(name: str, task: Task) -> None:
        try:
            rows[task][name] = _side(_theirs(name, task, seeds))
        except Exception as error:  # one library's failure must not lose the others' figures
            progress(f"{name} is left out on {task.env} with {task.algo}, since it failed: {error}")
        else:
            progress(f"{name} has run on {task.env} with {task.algo}")

    with ThreadPoolExecutor(cores) as lanes:  # each library uses one core
        for name in libraries:
            for task in tasks:
                if (task.env, task.algo) in LEARNERS[name].tasks:
                    lanes.submit(race, name, task)
    return list(rows.values())
