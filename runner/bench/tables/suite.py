"""The tables of plain `bench`."""

from collections.abc import Iterator

from runner.bench.measure import Row
from runner.bench.tables.cells import Table, megabytes, times
from runner.logging.console import short


def _peak(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {"threads": r["threads"], "GFLOP/s": f"{r['operations_per_second'] / 1e9:.0f}"}
        for r in rows
    )
    yield Table("Peak of pure multiply-adds", cells)


def _env(rows: list[Row]) -> Iterator[Table]:
    cells = ({"threads": r["threads"], "steps/s": short(r["steps_per_second"])} for r in rows)
    yield Table("The env alone, with random actions", cells)


def _rate(row: Row) -> Row:
    return {
        "backend": row["backend"],
        "threads": row["threads"],
        **_best_and_median(row),
        "of peak": f"{row['share_of_peak']:.1%}",
        "vs 1 thread": times(row["over_one_thread"]),
        "vs torch": times(row["over_torch"]),
    }


def _phases(row: Row) -> Row:
    total = sum((seconds := row["seconds_by_step"]).values())
    return {"backend": row["backend"], "threads": row["threads"]} | {
        name: f"{short(row['steps'] / s)} ({s / total:.0%})" for name, s in seconds.items() if s
    }


def _speed(rows: list[Row]) -> Iterator[Table]:
    yield Table(f"The whole loop, {short(rows[0]['steps'])} steps", map(_rate, rows))
    yield Table("Each phase alone, in steps/s (and its share of the time)", map(_phases, rows))


def _networks(rows: list[Row]) -> Iterator[Table]:
    cells = ({"network": row["network"]} | _rate(row) for row in rows)
    yield Table("Other networks, in fixed runs", cells)


def _fit(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "width": row["width"],
            "threads": row["threads"],
            "samples/s": short(row["samples_per_second"]),
            "of peak": f"{row['share_of_peak']:.1%}",
        }
        for row in rows
    )
    yield Table("The gradient alone: fused forward, loss and backward of an MLP on Breakout", cells)


def _scaling(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "run": row["run"],
            "threads": row["threads"],
            "vs 1 thread": times(row["over_one_thread"]),
            "serial share": f"{row['serial_share']:.1%}",
        }
        for row in rows
    )
    yield Table("The serial share that would explain the gain from threads", cells)


def _best_and_median(row: Row) -> Row:
    return {
        "backend": row["backend"],
        "steps/s": short(row["steps_per_second"]),
        "median": short(row["median_steps_per_second"]),
    }


def _own(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "run": row["run"],
            "threads": row["threads"],
            **_best_and_median(row),
            "of peak": f"{row['share_of_peak']:.1%}",
            "vs built-in": times(row["over_built_in"]),
        }
        for row in rows
    )
    yield Table("Users' own networks and losses: the CNN on the maze, the rest on Breakout", cells)


def _rejax(result: Row) -> Iterator[Table]:
    ours = _best_and_median(result["runner"]) | {"vs Rejax": times(result["over_rejax"])}
    cells = [{"library": "runner"} | ours]
    words = "{num_envs} envs, horizon {horizon}, minibatches of {minibatch_size}, {epochs} epochs"
    words = words.format(**result["workload"])
    if result["rejax"]:
        cells.append({"library": "Rejax"} | _best_and_median(result["rejax"]))
    else:
        words += f"\nRejax is left out, since {result['left_out']}"
    yield Table("PPO on CartPole, with a user's 64x2 tanh actor and critic", cells, words)


def _sharing(rows: list[Row]) -> Iterator[Table]:
    shares = {"share_of_lone": "of a lone run", "median_share_of_lone": "by medians"}
    cells = (
        {"runs at once": row["runs_at_once"]}
        | _best_and_median(row)
        | {heading: f"{row[key]:.1%}" for key, heading in shares.items() if row[key] is not None}
        for row in rows
    )
    yield Table("Runs on Breakout that share the cores: the slowest of them", cells)


def _tracing(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "run": row["run"],
            "backend": row["backend"],
            "seconds": f"{row['trace_seconds']:.3f}",
            "median": f"{row['median_trace_seconds']:.3f}",
        }
        for row in rows
    )
    yield Table("Tracing and checking before the first update, in a fresh process", cells)


def _solve(solve: Row) -> Iterator[Table]:
    cells = (
        {
            "seed": run["seed"],
            "backend": run["backend"],
            "steps": short(run["steps"]),
            "seconds": f"{run['train_seconds']:.2f}",
            "return": "" if run["eval_return"] is None else f"{run['eval_return']:.5g}",
        }
        for run in solve["runs"]
    )
    words = f"median {solve['median_seconds']:.2f} s, which is "
    words += f"{solve['median_scaled_seconds']:.2f} scaled seconds"
    if solve["solved_at"] is not None:
        words += f"\n{solve['solved']} of {len(solve['runs'])} seeds reach {solve['solved_at']:g}"
    yield Table("Time to solve", cells, words)


def _memory(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "steps": short(row["steps"]),
            "peak MB": megabytes(row["peak_memory_bytes"]),
            "training s": f"{row['train_seconds']:.2f}",
            "command s": f"{row['command_seconds']:.2f}",
        }
        for row in rows
    )
    yield Table("The whole command, in a process of its own", cells)


def _start(start: Row) -> Iterator[Table]:
    cells = (
        {"command": name, "seconds": f"{seconds:.2f}", "vs torch": times(seconds / start["torch"])}
        for name, seconds in start.items()
    )
    yield Table("Commands less their training, beside an import of torch: medians", cells)


def _long(long: Row) -> Iterator[Table]:
    cells = {
        "steps": short(long["steps"]),
        "training s": f"{long['train_seconds']:.1f}",
        "checkpoints": long["checkpoints"],
        "their share": f"{long['checkpoint_seconds'] / long['train_seconds']:.2%}",
        "MB early on": megabytes(long["early_bytes"]),
        "most MB later": megabytes(long["most_bytes"]),
    }
    yield Table("A long run", [cells])


TABLES = (
    *(_peak, _env, _speed, _networks, _fit, _scaling, _own, _rejax, _sharing, _tracing),
    *(_solve, _memory, _start, _long),
)
