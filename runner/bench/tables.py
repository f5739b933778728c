"""Prints a bench result as tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from runner.bench.measure import Row
from runner.logging.console import short


@dataclass(frozen=True)
class Table:
    title: str
    rows: Iterable[Row]  # each maps a column's heading to its cell
    footer: str = ""


def _times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 100 else f"{ratio:,.0f}x"


def _megabytes(count: float) -> str:
    return f"{count / 1e6:.1f}"


# The heading and the format of a result's field. Any other field is shown as it is.
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "steps": ("steps", short),
    "steps_per_second": ("steps/s", short),
    "median_steps_per_second": ("median", short),
    "env_steps_per_second": ("env/s", short),
    "samples_per_second": ("samples/s", short),
    "operations_per_second": ("GFLOP/s", lambda rate: f"{rate / 1e9:.0f}"),
    "share_of_peak": ("of peak", "{:.1%}".format),
    "serial_share": ("serial share", "{:.1%}".format),
    "share_of_lone": ("of a lone run", "{:.1%}".format),
    "median_share_of_lone": ("by medians", "{:.1%}".format),
    "over_one_thread": ("vs 1 thread", _times),
    "over_torch": ("vs torch", _times),
    "over_built_in": ("vs built-in", _times),
    "over_rejax": ("vs Rejax", _times),
    "train_seconds": ("training s", "{:.2f}".format),
    "command_seconds": ("command s", "{:.2f}".format),
    "scaled_seconds": ("scaled s", "{:.3g}".format),
    "trace_seconds": ("seconds", "{:.3f}".format),
    "median_trace_seconds": ("median", "{:.3f}".format),
    "update_seconds": ("ms per update", lambda seconds: f"{1000 * seconds:.3g}"),
    "train_seconds_per_trial": ("training s", "{:.3g}".format),
    "overhead_seconds_per_trial": ("overhead s", "{:.3g}".format),
    "trials_per_second": ("trials/s", "{:.3g}".format),
    "start_and_exit_seconds": ("start and exit s", "{:.3g}".format),
    "eval_return": ("return", "{:.5g}".format),
    "score": ("score", "{:.4g}".format),
    "random_score": ("random", "{:.4g}".format),
    "threshold": ("threshold", "{:g}".format),
    "bytes": ("MB", _megabytes),
    "peak_memory_bytes": ("peak MB", _megabytes),
    "early_bytes": ("MB early on", _megabytes),
    "most_bytes": ("most MB later", _megabytes),
    "observation_bytes": ("observations", _megabytes),
    "process_bytes": ("the process grows by", _megabytes),
}
_RATES = "backend threads steps_per_second median_steps_per_second"
_RATIOS = f"{_RATES} share_of_peak over_one_thread over_torch"


def _cells(row: Row, fields: str) -> Row:
    """Formats the fields, whose names are separated by spaces. One without a value is left out."""
    cells = {}
    for name in fields.split():
        heading, formatted = _COLUMNS.get(name, (name.replace("_", " "), str))
        if row.get(name) is not None:
            cells[heading] = formatted(row[name])
    return cells


def _table(title: str, rows: Iterable[Row], fields: str, footer: str = "") -> Table:
    return Table(title, [_cells(row, fields) for row in rows], footer)


def _phases(row: Row) -> Row:
    total = sum((seconds := row["seconds_by_step"]).values())
    return _cells(row, "backend threads") | {
        name: f"{short(row['steps'] / s)} ({s / total:.0%})" for name, s in seconds.items() if s
    }


def _rejax(result: Row) -> Table:
    rows = [{"library": "runner", "over_rejax": result["over_rejax"]} | result["runner"]]
    footer = "{num_envs} envs, horizon {horizon}, minibatches of {minibatch_size}, {epochs} epochs"
    footer = footer.format(**result["workload"])
    if result["rejax"]:
        rows.append({"library": "Rejax"} | result["rejax"])
    else:
        footer += f"\nRejax is left out, since {result['left_out']}"
    title = "PPO on CartPole, with a user's 64x2 tanh actor and critic"
    return _table(title, rows, f"library {_RATES} over_rejax", footer)


def _solve(solve: Row) -> Table:
    footer = f"median {solve['median_seconds']:.2f} s, which is "
    footer += f"{solve['median_scaled_seconds']:.2f} scaled seconds"
    if solve["solved_at"] is not None:
        footer += f"\n{solve['solved']} of {len(solve['runs'])} seeds reach {solve['solved_at']:g}"
    fields = "seed backend steps train_seconds eval_return"
    return _table("Time to solve", solve["runs"], fields, footer)


def _suite_tables(result: Row) -> Iterator[Table]:
    def section(name: str, title: str, fields: str) -> Table:
        return _table(title, result.get(name, []), fields)

    yield section("peak", "Peak of pure multiply-adds", "threads operations_per_second")
    yield section("env", "The env alone, with random actions", "threads steps_per_second")
    if rows := result.get("speed"):
        yield _table(f"The whole loop, {short(rows[0]['steps'])} steps", rows, _RATIOS)
        yield Table("Each phase alone, in steps/s (and its share of the time)", map(_phases, rows))
    yield section("networks", "Other networks, in fixed runs", f"network {_RATIOS}")
    yield section(
        "fit",
        "The gradient alone: fused forward, loss and backward of an MLP on Breakout",
        "width threads samples_per_second share_of_peak",
    )
    yield section(
        "scaling",
        "The serial share that would explain the gain from threads",
        "run threads over_one_thread serial_share",
    )
    yield section(
        "own",
        "Users' own networks and losses: the CNN on the maze, the rest on Breakout",
        f"run {_RATES} share_of_peak over_built_in",
    )
    if "rejax" in result:
        yield _rejax(result["rejax"])
    yield section(
        "sharing",
        "Runs on Breakout that share the cores: the slowest of them",
        f"runs_at_once {_RATES} share_of_lone median_share_of_lone",
    )
    yield section(
        "tracing",
        "Tracing and checking before the first update, in a fresh process",
        "run backend trace_seconds median_trace_seconds",
    )
    if "solve" in result:
        yield _solve(result["solve"])
    yield section(
        "memory",
        "The whole command, in its own process",
        "steps peak_memory_bytes train_seconds command_seconds",
    )
    if start := result.get("start"):
        rows = [
            {"command": name, "seconds": f"{s:.2f}", "vs torch": _times(s / start["torch"])}
            for name, s in start.items()
        ]
        yield Table("Median time of a command without its training, and of importing torch", rows)
    if long := result.get("long"):
        row = long | {"their_share": f"{long['checkpoint_seconds'] / long['train_seconds']:.2%}"}
        fields = "steps train_seconds checkpoints their_share early_bytes most_bytes"
        yield _table("A long run", [row], fields)


def _time_taken(side: Row) -> str:
    seeds = f", {side['seeds_reached']}/{len(side['runs'])}" if "runs" in side else ""
    missed = "" if side["reached"] else " (missed)"
    return f"{side['seconds']:.3g} s, {short(side['steps'])}{seeds}{missed}"


def _speedup(ours: Row, theirs: Row) -> str:
    """If the other library missed the threshold, its whole run is a lower bound."""
    if not ours["reached"]:
        return "none"
    return ("" if theirs["reached"] else ">") + _times(theirs["seconds"] / ours["seconds"])


def _sampling(row: Row) -> Row:
    cells = {"capacity": f"{row['capacity']:,}", "runner": f"{1e6 * row['runner']:.1f}"}
    if "cpprb" in row:
        cells |= {
            "cpprb": f"{1e6 * row['cpprb']:.0f}",
            "ratio": _times(row["cpprb"] / row["runner"]),
        }
    return cells


def _peer_tables(result: Row) -> Iterator[Table]:
    rows = [
        {
            "envs": row["num_envs"],
            "runner": short(row["runner"]),
            "EnvPool": short(row["envpool"]),
            "ratio": _times(row["runner"] / row["envpool"]),
        }
        for row in result.get("stepping", [])
    ]
    yield Table("CartPole alone, in steps/s", rows)
    title = "Replay: microseconds to sample 256 and update their priorities"
    yield Table(title, map(_sampling, result.get("sampling", [])))
    fields = "storage observation_bytes process_bytes"
    yield _table("Replay: MB for a full buffer", result.get("storage", []), fields)
    for key, name in (("stable_baselines3", "Stable-Baselines3"), ("rltools", "RLtools")):
        rows = [
            {
                **_cells(row, "env algo"),
                "ours, native": _time_taken(row["native"]),
                "ours, on Gymnasium": _time_taken(row["gymnasium"]),
                "theirs, on Gymnasium": _time_taken(row[key]),
                "speedup": ", ".join(_speedup(row[k], row[key]) for k in ("native", "gymnasium")),
            }
            for row in result.get("races", [])
            if key in row
        ]
        yield Table(f"{name}: median time and steps to the threshold; seeds that reach it", rows)
    rows = [
        {
            "seed": row["seed"],
            "runner": _time_taken(row["runner"]),
            "Stable-Baselines3": _time_taken(row["stable_baselines3"]),
            "speedup": _speedup(row["runner"], row["stable_baselines3"]),
        }
        for row in result.get("landing", [])
    ]
    yield Table("LunarLander-v3: time and steps until 100 episodes average 200", rows)


def _matrix_cells(row: Row) -> Row:
    fields = "recipe env_steps_per_second steps train_seconds scaled_seconds score threshold"
    missed = " (missed)" if row["score"] < row["threshold"] else ""
    solved = f"{row['solved']}/{len(row['runs'])}{missed}"
    return _cells(row, f"{fields} random_score") | {"solved": solved}


def _gpu_cells(row: Row, in_torch: Row) -> Row:
    cells = _cells(row, "run backend steps_per_second update_seconds train_seconds")
    if row["run"] != "solve":
        return cells | {"vs torch": _times(row["steps_per_second"] / in_torch["steps_per_second"])}
    return cells | {
        "vs torch": _times(in_torch["train_seconds"] / row["train_seconds"]),
        "solved": f"{sum(bool(run['solved']) for run in row['runs'])}/{len(row['runs'])}",
    }


def _sweep_tables(sweeps: Row) -> Iterator[Table]:
    yield _table(
        "A sweep of short trials",
        sweeps["workers"],
        "workers trials train_seconds_per_trial overhead_seconds_per_trial trials_per_second "
        "start_and_exit_seconds",
        f"two workers finish {_times(sweeps['speedup'])} the trials of one",
    )
    yield _table("Memory of a sweep and its workers", sweeps["memory"], "trials bytes")
    scores = (compared := sweeps["samplers"])["scores"]
    yield Table(
        f"The winner's score on fresh seeds, after {compared['trials']} trials",
        (
            {sampler: f"{score:.4g}" for sampler, score in zip(scores, pair, strict=True)}
            for pair in zip(*scores.values(), strict=True)
        ),
        f"the default wins {compared['wins']} times; its mean gain is {compared['mean_gain']:.3g}",
    )


def _tables(result: Row) -> Iterator[Table]:
    yield from _suite_tables(result)
    yield from _peer_tables(result)
    yield Table("Each recipe: medians over seeds", map(_matrix_cells, result.get("matrix", [])))
    if gpu := result.get("gpu"):
        in_torch = {row["run"]: row for row in gpu["rows"][1::2]}  # each follows its fused row
        rows = [_gpu_cells(row, in_torch[row["run"]]) for row in gpu["rows"]]
        yield Table(f"On {gpu['model']}: medians over seeds", rows)
    if "sweeps" in result:
        yield from _sweep_tables(result["sweeps"])


def show(result: Row) -> None:
    console = Console(highlight=False, markup=False, width=max(Console().width, 140))
    machine = result["machine"]
    console.print(f"{machine['cpu']}, {machine['instruction_set']}, torch {machine['torch']}")
    for table in _tables(result):
        if not (rows := list(table.rows)):
            continue
        headings = dict.fromkeys(heading for row in rows for heading in row)
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for heading in headings:
            grid.add_column(heading, justify="right")
        for row in rows:
            grid.add_row(*(str(row.get(heading, "")) for heading in headings))
        console.print(Text(f"\n{table.title}", "bold"), grid)
        if table.footer:
            console.print(table.footer)
