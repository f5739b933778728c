"""The sections of plain `bench`. docs/performance.md describes the method."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial

import psutil

from runner.bench import user_code_speed, user_env_speed
from runner.bench.measure import (
    Row,
    config_of,
    env_steps_per_second,
    fastest,
    interleaved,
    pick,
    progress,
    python_seconds,
    ratio,
    run_command,
    run_here,
    speed_of,
    temporary_run,
)
from runner.bench.multirun import measure_multirun
from runner.bench.peak import Peaks
from runner.bench.rejax_comparison import measure_rejax
from runner.bench.sharing import measure_sharing
from runner.devices.cpu import Cores
from runner.notices import ignore_note
from runner.training.build_policy import policy_size
from runner.training.preflight import make_plan

# Speed is measured with a fixed recipe, so that tuning the default one does not change it.
_SPEED_RECIPES = {"breakout": "recipe=breakout/starting"}
# These runs ignore the user's overrides. Each is long enough for a steady rate.
NETWORKS = {
    "MinGRU 64x2": "env=breakout policy=mingru total_steps=1_000_000",
    "LSTM 128": "env=breakout policy=lstm total_steps=250_000",
    "continuous MLP 64x2": "env=pendulum recipe=pendulum/starting",
}
# The runs that time the gradient step, by the MLP's width.
GRADIENT_RUNS = {
    width: f"env=breakout recipe=breakout/starting policy.hidden_size={width} total_steps={steps}"
    for width, steps in ((64, 1_000_000), (128, 400_000), (256, 130_000))
}
SCALING = {"default": "env=breakout", "MinGRU 64x2": NETWORKS["MinGRU 64x2"]}
OFF_POLICY = {"cartpole DQN": "env=cartpole algo=dqn", "pendulum SAC": "env=pendulum algo=sac"}
LONG_STEPS = 200_000_000
# A repeat of `sharing`, `tracing` or `multirun` starts many processes, and takes tens of seconds.
_MAX_SLOW_REPEATS = 3


class Suite:
    def __init__(
        self,
        overrides: Sequence[str],
        thread_counts: Sequence[int],
        backends: Sequence[str],
        repeats: int,
        seeds: range,
    ) -> None:
        self._threads = sorted(set(thread_counts))
        most_threads = f"threads={self._threads[-1]}"
        self._overrides = ["device=cpu", *overrides, most_threads]
        self._plan = make_plan(config_of(*self._overrides), ignore_note)
        self._instruction_set = self._plan.options[0].instruction_set
        self._machine = ["device=cpu", f"instruction_set={self._instruction_set}", most_threads]
        self._backends, self._repeats, self._seeds = backends, repeats, seeds
        self._peaks = Peaks(self._threads, self._instruction_set)

    def run(self, sections: Sequence[str]) -> Row:
        measured = {}
        for name in sections:
            progress(f"measuring {name}")
            self._peaks.measure()
            measured[name] = getattr(self, f"_measure_{name}")()
        self._peaks.measure()

        peaks = self._peaks.best  # final only now
        for name in ("speed", "networks", "fit", "own"):
            for row in measured.get(name, []):
                row["share_of_peak"] = row["operations_per_second"] / peaks[row["threads"]]
        if solve := measured.get("solve"):
            solve["median_scaled_seconds"] = self._peaks.scaled(solve["median_seconds"])
        subject = {"env_name": self._plan.config.env.label, "overrides": self._overrides}
        return self._peaks.header() | subject | measured

    def _measure_env(self) -> list[Row]:
        rows = []
        for threads in self._threads:
            cores = Cores(threads, self._instruction_set)
            rate = max(
                env_steps_per_second(self._plan.config.env, cores) for _ in range(self._repeats)
            )
            rows.append({"threads": threads, "steps_per_second": rate})
        return rows

    def _measure_speed(self) -> list[Row]:
        recipe = _SPEED_RECIPES.get(self._plan.config.env.label)
        words = [recipe, *self._overrides] if recipe else self._overrides
        return self._rates(words, self._threads, self._backends)

    def _measure_networks(self) -> list[Row]:
        return [
            {"network": name, "overrides": words} | row
            for name, words in NETWORKS.items()
            for row in self._rates(self._fixed(words), self._threads[-1:], self._backends)
        ]

    def _measure_fit(self) -> list[Row]:
        """Times the gradient step alone. Each of these runs trains on a sample once."""
        rows = []
        for width, words in GRADIENT_RUNS.items():
            (run,) = self._rates(self._fixed(words), self._threads[-1:], ["fused"])
            config = config_of(*words.split())
            size = policy_size(config, config.env.spaces, config.env.label)
            rate = run["steps"] / run["seconds_by_step"]["gradient"]
            rows.append(
                {
                    "width": width,
                    "threads": run["threads"],
                    "samples_per_second": rate,
                    "operations_per_second": rate * 2 * (size.forward + size.backward),
                }
            )
        return rows

    def _measure_scaling(self) -> list[Row]:
        """Solves Amdahl's law for the serial share (Karp and Flatt, 1990)."""
        counts = sorted({1, *self._threads})
        return [
            {
                "run": name,
                "threads": (threads := row["threads"]),
                "over_one_thread": (gain := row["over_one_thread"]),
                "serial_share": (threads / gain - 1) / (threads - 1),
            }
            for name, words in (SCALING if counts[1:] else {}).items()
            for row in self._rates(self._fixed(words), counts, ["fused"])[1:]
        ]

    def _fixed(self, words: str) -> list[str]:
        return [*words.split(), *self._machine]

    def _train(self, words: Sequence[str]) -> Row:
        summary = run_here(words)
        self._peaks.measure()
        return summary

    def _rates(
        self, words: Sequence[str], thread_counts: Sequence[int], backends: Sequence[str]
    ) -> list[Row]:
        calls = {
            (backend, n): partial(
                self._train, [*words, "eval.episodes=0", f"backend={backend}", f"threads={n}"]
            )
            for backend in backends
            for n in thread_counts
        }
        runs = interleaved(calls, self._repeats)
        best = {key: fastest(summaries) for key, summaries in runs.items()}
        rate = {key: summary["steps_per_second"] for key, summary in best.items()}
        return [
            {
                **speed_of(runs[backend, threads]),
                "operations_per_second": rate[backend, threads] * summary["operations_per_step"],
                "over_one_thread": ratio(rate[backend, threads], rate.get((backend, 1))),
                "over_torch": ratio(rate[backend, threads], rate.get(("torch", threads))),
                "seconds_by_step": summary["seconds_by_step"],
                "threads": threads,
            }
            for (backend, threads), summary in best.items()
        ]

    def _measure_own(self) -> list[Row]:
        return user_code_speed.measure_own(self._run_on_most_threads, self._repeats)

    def _measure_envs(self) -> Row:
        return user_env_speed.measure_envs(self._train, self._machine, self._repeats)

    def _measure_rejax(self) -> Row:
        return measure_rejax(self._run_on_most_threads, self._repeats)

    def _run_on_most_threads(self, words: Sequence[str]) -> Row:
        return self._train([*words, *self._machine, "eval.episodes=0"])

    def _measure_sharing(self) -> list[Row]:
        return measure_sharing(min(self._repeats, _MAX_SLOW_REPEATS))

    def _measure_multirun(self) -> Row:
        return measure_multirun(min(self._repeats, _MAX_SLOW_REPEATS))

    def _measure_tracing(self) -> list[Row]:
        """Times tracing in fresh processes, so that no import or cache is warm."""
        cases = {name: case.overrides for name, case in user_code_speed.CASES.items()}
        short = "total_steps=1 eval.episodes=0 log.curve=false"
        commands = {
            name: partial(run_command, self._fixed(f"{words} {short}"))
            for name, words in ({"default": "env=breakout"} | NETWORKS | cases | OFF_POLICY).items()
        }
        rows = []
        for name, runs in interleaved(commands, min(self._repeats, _MAX_SLOW_REPEATS)).items():
            best = pick(min(runs, key=lambda run: run["trace_seconds"]), "backend", "trace_seconds")
            median = statistics.median(run["trace_seconds"] for run in runs)
            rows.append({"run": name, **best, "median_trace_seconds": median})
        return rows

    def _measure_solve(self) -> Row:
        runs = []
        for seed in self._seeds:
            summary = self._train([*self._overrides, f"seed={seed}"])
            kept = pick(summary, "backend", "steps", "train_seconds", "eval_return", "solved")
            runs.append({"seed": seed} | kept)
        return {
            "solved_at": self._plan.config.env.solved_at,
            "solved": sum(bool(run["solved"]) for run in runs),
            "median_seconds": statistics.median(run["train_seconds"] for run in runs),
            "runs": runs,
        }

    def _measure_memory(self) -> list[Row]:
        steps = self._plan.config.total_steps
        kept = ("steps", "peak_memory_bytes", "train_seconds", "command_seconds")
        return [
            pick(run_command([*self._overrides, f"total_steps={n}"]), *kept)
            for n in (steps, 10 * steps)
        ]

    def _measure_start(self) -> Row:
        """Times what a command takes besides its training."""

        def training() -> float:
            summary = run_command(self._overrides)
            return float(summary["command_seconds"] - summary["train_seconds"])

        commands: dict[str, Callable[[], float]] = {
            "torch": partial(python_seconds, "-c", "import torch"),
            "training": training,
            "--help": partial(python_seconds, "-m", "runner", "--help"),
            "a bad value": partial(python_seconds, "-m", "runner", "algo.gamma=2", status=2),
        }
        tries = interleaved(commands, self._repeats)
        return {name: statistics.median(seconds) for name, seconds in tries.items()}

    def _measure_long(self) -> Row:
        """Reads the memory at each metric record, after the first tenth of the run."""
        process, sizes = psutil.Process(), list[int]()
        words = [f"total_steps={LONG_STEPS}", *self._overrides, "eval.episodes=0"]
        with temporary_run(words, lambda *_: sizes.append(process.memory_info().rss)) as result:
            row = pick(
                result.summary, "steps", "train_seconds", "checkpoints", "checkpoint_seconds"
            )
        later = sizes[len(sizes) // 10 :]
        return row | {"early_bytes": later[0], "most_bytes": max(later)}
