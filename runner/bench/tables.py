"""Prints a bench result as tables."""

import statistics
from collections.abc import Callable, Iterable
from typing import Any

from runner.bench.measure import Row
from runner.logging.console import short
from runner.notices import say
from runner.text_table import text_table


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
    "over_gymnasium": ("vs Gymnasium", _times),
    "bare_steps_per_second": ("bare loop", short),
    "share_of_bare": ("of the bare loop", "{:.1%}".format),
    "added_seconds": ("added s", "{:.2f}".format),
    "over_rejax": ("vs Rejax", _times),
    "train_seconds": ("training s", "{:.2f}".format),
    "command_seconds": ("command s", "{:.2f}".format),
    "ideal_seconds": ("training and evaluation, a core", "{:.2f}".format),
    "target_seconds": ("target", "{:.2f}".format),
    "over_target": ("vs target", _times),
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
    "lowest": ("lowest", "{:.4g}".format),
    "highest": ("highest", "{:.4g}".format),
    "their_score": ("their score", "{:.4g}".format),
    "their_steps": ("their steps", short),
    "their_scaled_seconds": ("their scaled s", "{:g}".format),
    "times_sooner": ("sooner", _times),
    "runner": ("runner", "{:.4g}".format),
    "stable_baselines3": ("Stable-Baselines3", "{:.4g}".format),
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
_CATCHING_UP = (
    "env their_scaled_seconds their_steps their_score scaled_seconds steps times_sooner "
    "seeds_reached"
)
# The title and the fields of each section that is one plain table.
_SECTIONS = {
    "peak": ("Peak of pure multiply-adds", "threads operations_per_second"),
    "env": ("The env alone, with random actions", "threads steps_per_second"),
    "networks": ("Other networks, in fixed runs", f"network {_RATIOS}"),
    "fit": (
        "The gradient alone: fused forward, loss and backward of an MLP on Breakout",
        "width threads samples_per_second share_of_peak",
    ),
    "scaling": (
        "The serial share that would explain the gain from threads",
        "run threads over_one_thread serial_share",
    ),
    "own": (
        "Users' own networks and losses: the CNN on the maze, the rest on Breakout",
        f"run {_RATES} share_of_peak over_built_in",
    ),
    "sharing": (
        "Runs on Breakout that share the cores: the slowest of them",
        f"runs_at_once {_RATES} share_of_lone median_share_of_lone",
    ),
    "tracing": (
        "Tracing and checking before the first update, in a fresh process",
        "run backend trace_seconds median_trace_seconds",
    ),
    "memory": (
        "The whole command, in its own process",
        "steps peak_memory_bytes train_seconds command_seconds",
    ),
    "storage": ("Replay: MB for a full buffer", "storage observation_bytes process_bytes"),
    "benchmarks": (
        "The field's benchmarks: medians over seeds",
        "benchmark steps train_seconds scaled_seconds score lowest highest published",
    ),
    "games": (
        "Games, against players from outside runner",
        "game seed steps train_seconds scaled_seconds eval_return meaning score",
    ),
    "defaults": ("PPO's defaults: median scores", "env steps runner stable_baselines3"),
    "mujoco": ("SBX's median score, and our median time to reach it", _CATCHING_UP),
    "minatar": ("Rejax's median score, and our median time to reach it", _CATCHING_UP),
}


def _cells(row: Row, fields: str) -> Row:
    """Formats the fields, whose names are separated by spaces. One without a value is left out."""
    cells = {}
    for name in fields.split():
        heading, formatted = _COLUMNS.get(name, (name.replace("_", " "), str))
        if row.get(name) is not None:
            cells[heading] = formatted(row[name])
    return cells


def _show(title: str, rows: Iterable[Row], fields: str = "") -> None:
    """Prints the rows' `fields`. Without `fields`, the rows already map headings to cells."""
    if cells := [_cells(row, fields) if fields else row for row in rows]:
        say(f"\n{title}\n{text_table(cells)}")


def _phases(row: Row) -> Row:
    total = sum((seconds := row["seconds_by_step"]).values())
    return _cells(row, "backend threads") | {
        name: f"{short(row['steps'] / s)} ({s / total:.0%})" for name, s in seconds.items() if s
    }


def _show_rejax(result: Row) -> None:
    rows = [{"library": "runner", "over_rejax": result["over_rejax"]} | result["runner"]]
    if result["rejax"]:
        rows.append({"library": "Rejax"} | result["rejax"])
    title = "PPO on CartPole, with a user's 64x2 tanh actor and critic"
    _show(title, rows, f"library {_RATES} over_rejax")
    sizes = "{num_envs} envs, horizon {horizon}, minibatches of {minibatch_size}, {epochs} epochs"
    say(sizes.format(**result["workload"]))
    if result["left_out"]:
        say(f"Rejax is left out, since {result['left_out']}")


def _show_envs(result: Row) -> None:
    fields = f"game form {_RATES} over_built_in over_gymnasium"
    _show("Training on one game in three forms", result["training"], fields)
    title = "What a cached runner.Env adds to a command of one update"
    _show(title, [result["start"]], "command_seconds added_seconds")
    title = "Collecting on Gymnasium's CartPole with one thread, and a loop that only steps it"
    _show(
        title, [result["collect"]], "num_envs steps_per_second bare_steps_per_second share_of_bare"
    )


def _show_solve(solve: Row) -> None:
    _show("Time to solve", solve["runs"], "seed backend steps train_seconds eval_return")
    seconds, scaled = solve["median_seconds"], solve["median_scaled_seconds"]
    say(f"median {seconds:.2f} s, which is {scaled:.2f} scaled seconds")
    if solve["solved_at"] is not None:
        say(f"{solve['solved']} of {len(solve['runs'])} seeds reach {solve['solved_at']:g}")


def _time_taken(side: Row) -> str:
    seeds = f", {side['seeds_reached']}/{len(side['runs'])}" if "runs" in side else ""
    missed = "" if side["reached"] else " (missed)"
    return f"{side['seconds']:.3g} s, {short(side['steps'])}{seeds}{missed}"


def _speedup(ours: Row, theirs: Row) -> str:
    """If the other library missed the threshold, its whole run is a lower bound."""
    if not ours["reached"]:
        return "none"
    return ("" if theirs["reached"] else ">") + _times(theirs["seconds"] / ours["seconds"])


def _stepping(row: Row) -> Row:
    return {
        "envs": row["num_envs"],
        "runner": short(row["runner"]),
        "EnvPool": short(row["envpool"]),
        "ratio": _times(row["runner"] / row["envpool"]),
    }


def _sampling(row: Row) -> Row:
    cells = {"capacity": f"{row['capacity']:,}", "runner": f"{1e6 * row['runner']:.1f}"}
    if "cpprb" in row:
        cells["cpprb"] = f"{1e6 * row['cpprb']:.0f}"
        cells["ratio"] = _times(row["cpprb"] / row["runner"])
    return cells


def _race(row: Row, theirs: Row) -> Row:
    return _cells(row, "env algo") | {
        "ours, native": _time_taken(row["native"]),
        "ours, on Gymnasium": _time_taken(row["gymnasium"]),
        "theirs, on Gymnasium": _time_taken(theirs),
        "speedup": ", ".join(_speedup(row[side], theirs) for side in ("native", "gymnasium")),
    }


def _landing(row: Row) -> Row:
    return {
        "seed": row["seed"],
        "runner": _time_taken(row["runner"]),
        "Stable-Baselines3": _time_taken(row["stable_baselines3"]),
        "speedup": _speedup(row["runner"], row["stable_baselines3"]),
    }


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


def _show_sweeps(sweeps: Row) -> None:
    fields = "workers trials train_seconds_per_trial overhead_seconds_per_trial trials_per_second"
    _show("A sweep of short trials", sweeps["workers"], f"{fields} start_and_exit_seconds")
    say(f"two workers finish {_times(sweeps['speedup'])} the trials of one")
    _show("Memory of a sweep and its workers", sweeps["memory"], "trials bytes")
    scores = (compared := sweeps["samplers"])["scores"]
    rows = [
        {sampler: f"{score:.4g}" for sampler, score in zip(scores, pair, strict=True)}
        for pair in zip(*scores.values(), strict=True)
    ]
    _show(f"The winner's score on fresh seeds, after {compared['trials']} trials", rows)
    say(f"the default wins {compared['wins']} times; its mean gain is {compared['mean_gain']:.3g}")


def _show_multirun(result: Row) -> None:
    title = f"A multirun of {result['seeds']} CartPole seeds on {result['cores']} cores, in seconds"
    _show(title, result["turns"], "command_seconds ideal_seconds target_seconds over_target")
    seconds = statistics.median(result["first_job_seconds"])
    say(f"the first of {result['many_seeds']} jobs starts after {seconds:.2f} s")


def show(result: Row) -> None:
    for name, data in result.items():
        if name in _SECTIONS:
            title, fields = _SECTIONS[name]
            _show(title, data, fields)
        elif name == "machine":
            say(f"{data['cpu']}, {data['instruction_set']}, torch {data['torch']}")
        elif name == "speed":
            _show(f"The whole loop, {short(data[0]['steps'])} steps", data, _RATIOS)
            _show("Each phase alone, in steps/s (and its share of the time)", map(_phases, data))
        elif name == "rejax":
            _show_rejax(data)
        elif name == "envs":
            _show_envs(data)
        elif name == "solve":
            _show_solve(data)
        elif name == "start":
            rows = [
                {"command": command, "seconds": f"{s:.2f}", "vs torch": _times(s / data["torch"])}
                for command, s in data.items()
            ]
            _show("Median time of a command without its training, and of importing torch", rows)
        elif name == "multirun":
            _show_multirun(data)
        elif name == "long":
            share = {"their_share": f"{data['checkpoint_seconds'] / data['train_seconds']:.2%}"}
            fields = "steps train_seconds checkpoints their_share early_bytes most_bytes"
            _show("A long run", [data | share], fields)
        elif name == "stepping":
            _show("CartPole alone, in steps/s", map(_stepping, data))
        elif name == "sampling":
            title = "Replay: microseconds to sample 256 and update their priorities"
            _show(title, map(_sampling, data))
        elif name == "races":
            for key, peer in (("stable_baselines3", "Stable-Baselines3"), ("rltools", "RLtools")):
                rows = [_race(row, row[key]) for row in data if key in row]
                _show(f"{peer}: median time and steps to the threshold; seeds that reach it", rows)
        elif name == "landing":
            title = "LunarLander-v3: time and steps until 100 episodes average 200"
            _show(title, map(_landing, data))
        elif name == "matrix":
            _show("Each recipe: medians over seeds", map(_matrix_cells, data))
        elif name == "gpu":
            in_torch = {row["run"]: row for row in data["rows"][1::2]}  # each follows its fused row
            rows = [_gpu_cells(row, in_torch[row["run"]]) for row in data["rows"]]
            _show(f"On {data['model']}: medians over seeds", rows)
        elif name == "sweeps":
            _show_sweeps(data)
