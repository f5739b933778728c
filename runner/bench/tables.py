"""A bench result as tables. Each function below makes one from a part of the result."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from runner.bench.measure import Row
from runner.runs.sinks.console import short


@dataclass(frozen=True)
class Table:
    title: str
    rows: Iterable[Row]  # of cells, by their column's heading
    last_words: str = ""


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x" if ratio < 100 else f"{ratio:,.0f}x"


def _megabytes(count: float) -> str:
    return f"{count / 1e6:.1f}"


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
        "steps/s": short(row["steps_per_second"]),
        "median": short(row["median_steps_per_second"]),
        "of peak": f"{row['share_of_peak']:.1%}",
        "vs 1 thread": _times(row["over_one_thread"]),
        "vs torch": _times(row["over_torch"]),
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
    yield Table(
        "Other networks, in fixed runs", ({"network": r["network"]} | _rate(r) for r in rows)
    )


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
    yield Table("The fused fit alone: forward, loss and backward of an MLP on Breakout", cells)


def _scaling(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "run": row["run"],
            "threads": row["threads"],
            "vs 1 thread": _times(row["over_one_thread"]),
            "serial share": f"{row['serial_share']:.1%}",
        }
        for row in rows
    )
    yield Table("The serial share that would explain the gain from threads", cells)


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
            "peak MB": _megabytes(row["peak_memory_bytes"]),
            "training s": f"{row['train_seconds']:.2f}",
            "command s": f"{row['command_seconds']:.2f}",
        }
        for row in rows
    )
    yield Table("The whole command, in a process of its own", cells)


def _start(start: Row) -> Iterator[Table]:
    cells = (
        {"command": name, "seconds": f"{seconds:.2f}", "vs torch": _times(seconds / start["torch"])}
        for name, seconds in start.items()
    )
    yield Table("Commands less their training, beside an import of torch: medians", cells)


def _long(long: Row) -> Iterator[Table]:
    cells = {
        "steps": short(long["steps"]),
        "training s": f"{long['train_seconds']:.1f}",
        "checkpoints": long["checkpoints"],
        "their share": f"{long['checkpoint_seconds'] / long['train_seconds']:.2%}",
        "MB early on": _megabytes(long["early_bytes"]),
        "most MB later": _megabytes(long["most_bytes"]),
    }
    yield Table("A long run", [cells])


def _matrix(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "recipe": row["recipe"],
            "env/s": short(row["env_steps_per_second"]),
            "steps": short(row["steps"]),
            "seconds": f"{row['train_seconds']:.3g}",
            "scaled": f"{row['scaled_seconds']:.3g}",
            "score": f"{row['score']:.4g}",
            "threshold": f"{row['threshold']:g}",
            "random": f"{row['random_score']:.4g}",
            "solved": f"{row['solved']}/{len(row['runs'])}"
            + " (missed)" * (row["score"] < row["threshold"]),
        }
        for row in rows
    )
    yield Table("Each recipe: medians over seeds", cells)


def _stepping(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "envs": row["num_envs"],
            "runner": short(row["runner"]),
            "EnvPool": short(row["envpool"]),
            "ratio": _times(row["runner"] / row["envpool"]),
        }
        for row in rows
    )
    yield Table("CartPole alone, in steps/s", cells)


def _sampling(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {"capacity": f"{row['capacity']:,}", "runner": f"{1e6 * row['runner']:.1f}"}
        | (
            {"cpprb": f"{1e6 * row['cpprb']:.0f}", "ratio": _times(row["cpprb"] / row["runner"])}
            if "cpprb" in row
            else {}
        )
        for row in rows
    )
    yield Table("Replay: microseconds to sample 256 and update their priorities", cells)


def _storage(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "storage": row["storage"],
            "observations": _megabytes(row["observation_bytes"]),
            "the process grows by": _megabytes(row["process_bytes"]),
        }
        for row in rows
    )
    yield Table("Replay: MB for a full buffer", cells)


def _time_taken(side: Row) -> str:
    seeds = f", {side['seeds_reached']}/{len(side['runs'])}" if "runs" in side else ""
    return f"{side['seconds']:.3g} s, {short(side['steps'])}{seeds}" + " (missed)" * (
        not side["reached"]
    )


def _lead(ours: Row, theirs: Row) -> str:
    """Where they miss, their whole run is the least that they would take."""
    if not ours["reached"]:
        return "none"
    return ">" * (not theirs["reached"]) + _times(theirs["seconds"] / ours["seconds"])


def _races(rows: list[Row]) -> Iterator[Table]:
    for key, name in (("stable_baselines3", "Stable-Baselines3"), ("rltools", "RLtools")):
        cells = (
            {
                "env": row["env"],
                "algo": row["algo"],
                "ours, native": _time_taken(row["native"]),
                "ours, on Gymnasium": _time_taken(row["gymnasium"]),
                "theirs, on Gymnasium": _time_taken(row[key]),
                "sooner": ", ".join(_lead(row[ours], row[key]) for ours in ("native", "gymnasium")),
            }
            for row in rows
            if key in row
        )
        title = f"Beside {name}: the median seed's time and steps to the threshold; seeds that pass"
        yield Table(title, cells)


def _landing(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "seed": row["seed"],
            "runner": _time_taken(row["runner"]),
            "Stable-Baselines3": _time_taken(row["stable_baselines3"]),
            "sooner": _lead(row["runner"], row["stable_baselines3"]),
        }
        for row in rows
    )
    yield Table("LunarLander-v3: time and steps until 100 episodes average 200", cells)


def _gpu_cells(row: Row, plain: Row) -> Row:
    solving = row["run"] == "solve"
    return {
        "run": row["run"],
        "backend": row["backend"],
        "steps/s": short(row["steps_per_second"]),
        "ms an update": f"{1000 * row['update_seconds']:.3g}" if "update_seconds" in row else "",
        "seconds": f"{row['train_seconds']:.2f}",
        "solved": f"{sum(bool(run['solved']) for run in row['runs'])}/{len(row['runs'])}" * solving,
        "vs torch": _times(
            plain["train_seconds"] / row["train_seconds"]
            if solving
            else row["steps_per_second"] / plain["steps_per_second"]
        ),
    }


def _gpu(gpu: Row) -> Iterator[Table]:
    pairs = zip(gpu["rows"][::2], gpu["rows"][1::2], strict=True)
    cells = (_gpu_cells(row, pair[1]) for pair in pairs for row in pair)
    yield Table(f"On {gpu['model']}: medians over seeds", cells)


def _sweeps(sweeps: Row) -> Iterator[Table]:
    headings = {
        "train_seconds_per_trial": "training s",
        "overhead_seconds_per_trial": "overhead s",
        "trials_per_second": "trials/s",
        "start_and_exit_seconds": "start and exit s",
    }
    yield Table(
        "A sweep of short trials",
        (
            {"workers": row["workers"], "trials": row["trials"]}
            | {heading: f"{row[key]:.3g}" for key, heading in headings.items()}
            for row in sweeps["workers"]
        ),
        f"two workers finish {_times(sweeps['speedup'])} the trials of one",
    )
    yield Table(
        "Memory of a sweep and its workers",
        ({"trials": row["trials"], "MB": _megabytes(row["bytes"])} for row in sweeps["memory"]),
    )
    scores = (compared := sweeps["samplers"])["scores"]
    yield Table(
        f"The winner's score on fresh seeds, after {compared['trials']} trials",
        (
            {sampler: f"{score:.4g}" for sampler, score in zip(scores, pair, strict=True)}
            for pair in zip(*scores.values(), strict=True)
        ),
        f"the default wins {compared['wins']}, by {compared['mean_gain']:.3g} a time",
    )


# By the result's key, in the order in which they are shown.
_TABLES: dict[str, Callable[..., Iterator[Table]]] = {
    make.__name__.lstrip("_"): make
    for make in (
        *(_peak, _env, _speed, _networks, _fit, _scaling, _solve, _memory, _start, _long),
        *(_matrix, _stepping, _sampling, _storage, _races, _landing, _gpu, _sweeps),
    )
}


def show(result: Row) -> None:
    console = Console(highlight=False, markup=False, width=max(Console().width, 140))
    machine = result["machine"]
    console.print(f"{machine['cpu']}, {machine['instruction_set']}, torch {machine['torch']}")
    for table in (t for key, make in _TABLES.items() if result.get(key) for t in make(result[key])):
        if not (rows := list(table.rows)):
            continue
        headings = dict.fromkeys(name for row in rows for name in row if row[name] != "")
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for heading in headings:
            grid.add_column(heading, justify="right")
        for row in rows:
            grid.add_row(*(str(row.get(heading, "")) for heading in headings))
        console.print(Text(f"\n{table.title}", "bold"), grid)
        if table.last_words:
            console.print(table.last_words)
