"""The seconds that a run spends tracing and checking its steps before its first update."""

import statistics
from collections.abc import Mapping, Sequence
from functools import partial

from runner.bench.measure import Row, in_turns, run_command

OFF_POLICY = {"cartpole DQN": "env=cartpole algo=dqn", "pendulum SAC": "env=pendulum algo=sac"}
_ONE_UPDATE = ("total_steps=1", "eval.episodes=0", "log.curve=false")


def measure_tracing(runs: Mapping[str, str], machine: Sequence[str], repeats: int) -> list[Row]:
    """Each run has a fresh process, so it pays for every import and finds no cache warm."""
    commands = {
        name: partial(run_command, [*words.split(), *machine, *_ONE_UPDATE])
        for name, words in runs.items()
    }
    rows = []
    for name, summaries in in_turns(commands, repeats).items():
        best = min(summaries, key=lambda summary: summary["trace_seconds"])
        rows.append(
            {
                "run": name,
                "backend": best["backend"],
                "trace_seconds": best["trace_seconds"],
                "median_trace_seconds": statistics.median(s["trace_seconds"] for s in summaries),
            }
        )
    return rows
