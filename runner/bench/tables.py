"""A bench result as tables."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.bench.measure import Row
from runner.runs.sinks.console import short


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def show(result: Row) -> None:
    console = Console(highlight=False, markup=False, width=max(Console().width, 110))

    def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for name in header:
            grid.add_column(name, justify="right")
        for row in rows:
            grid.add_row(*map(str, row))
        console.print(Text(f"\n{title}", "bold"), grid)

    machine = result["machine"]
    console.print(f"{machine['cpu']}, {machine['instruction_set']}, torch {machine['torch']}")
    table(
        "Peak of pure multiply-adds",
        ("threads", "GFLOP/s"),
        ((row["threads"], f"{row['operations_per_second'] / 1e9:.0f}") for row in result["peak"]),
    )
    if rows := result.get("env"):
        table(
            f"{result['env_name']} alone, with random actions",
            ("threads", "steps/s"),
            ((row["threads"], short(row["steps_per_second"])) for row in rows),
        )
    if rows := result.get("speed"):
        table(
            f"The whole loop, {short(rows[0]['steps'])} steps",
            ("backend", "threads", "steps/s", "median", "of peak", "vs 1 thread", "vs torch"),
            (
                (
                    row["backend"],
                    row["threads"],
                    short(row["steps_per_second"]),
                    short(row["median_steps_per_second"]),
                    f"{row['share_of_peak']:.1%}",
                    _times(row["over_one_thread"]),
                    _times(row["over_torch"]),
                )
                for row in rows
            ),
        )
        table(
            "Each phase alone, in steps/s (and its share of the time)",
            ("backend", "threads", *rows[0]["seconds_by_step"]),
            ((row["backend"], row["threads"], *_phases(row)) for row in rows),
        )
    if rows := result.get("networks"):
        table(
            f"Other networks, in fixed runs on {rows[0]['threads']} threads",
            ("network", "backend", "steps/s", "median", "of peak", "vs torch"),
            (
                (
                    row["network"],
                    row["backend"],
                    short(row["steps_per_second"]),
                    short(row["median_steps_per_second"]),
                    f"{row['share_of_peak']:.1%}",
                    _times(row["over_torch"]),
                )
                for row in rows
            ),
        )
    if solve := result.get("solve"):
        table(
            "Time to solve",
            ("seed", "backend", "steps", "seconds", "return"),
            (
                (
                    run["seed"],
                    run["backend"],
                    short(run["steps"]),
                    f"{run['train_seconds']:.2f}",
                    "" if run["eval_return"] is None else f"{run['eval_return']:.5g}",
                )
                for run in solve["runs"]
            ),
        )
        if solve["solved_at"] is not None:
            count = f"{solve['solved']} of {len(solve['runs'])}"
            console.print(f"{count} seeds reach {solve['solved_at']:g}")
        scaled = f"{solve['median_scaled_seconds']:.2f} scaled seconds"
        console.print(f"median {solve['median_seconds']:.2f} s, which is {scaled}")
    if rows := result.get("matrix"):
        header: Sequence[str] = (
            "env",
            "env/s",
            "train/s",
            "steps",
            "seconds",
            "scaled",
            "score",
            "threshold",
        )
        table(
            "Each env with its recipe: medians over seeds",
            (*header, "random", "solved"),
            map(_matrix_row, rows),
        )
    if rows := result.get("stepping"):
        table(
            "CartPole alone, in steps/s",
            ("envs", "runner", "EnvPool", "ratio"),
            (
                (
                    row["num_envs"],
                    short(row["runner"]),
                    short(row["envpool"]),
                    _times(row["runner"] / row["envpool"]),
                )
                for row in rows
            ),
        )
    if rows := result.get("sampling"):
        header = ("capacity", "runner", "cpprb", "ratio")
        table(
            "Replay: microseconds to sample 256 and update their priorities",
            header,
            map(_sampling_row, rows),
        )
    if rows := result.get("storage"):
        table(
            "Replay: MB for a full buffer",
            ("storage", "observations", "the process grows by"),
            (
                (
                    row["storage"],
                    *(f"{row[key] / 1e6:.1f}" for key in ("observation_bytes", "process_bytes")),
                )
                for row in rows
            ),
        )
    if rows := result.get("thresholds"):
        header = ("env", "seed", "native", "Gymnasium's", "Stable-Baselines3", "ratios")
        table(
            "DQN and SAC, until a greedy score reaches the threshold",
            header,
            map(_threshold_row, rows),
        )
    if rows := result.get("landing"):
        header = ("seed", "runner", "Stable-Baselines3", "ratio")
        table("LunarLander-v3, until 100 episodes average 200", header, map(_landing_row, rows))
    if start := result.get("start"):
        ours, torch = start["seconds"], start["torch_seconds"]
        table(
            "The whole command less its training, beside an import of torch: medians",
            ("command s", "import s", "ratio"),
            [(f"{ours:.2f}", f"{torch:.2f}", _times(ours / torch))],
        )
    if long := result.get("long"):
        share = long["checkpoint_seconds"] / long["train_seconds"]
        sizes = (f"{long[key] / 1e6:.1f}" for key in ("early_bytes", "most_bytes"))
        table(
            "A long run",
            ("steps", "training s", "checkpoints", "their share", "MB early on", "most MB later"),
            [
                (
                    short(long["steps"]),
                    f"{long['train_seconds']:.1f}",
                    long["checkpoints"],
                    f"{share:.2%}",
                    *sizes,
                )
            ],
        )
    if gpu := result.get("gpu"):
        rows = gpu["rows"]
        pairs = zip(rows[::2], rows[1::2], strict=True)
        table(
            f"On {gpu['model']}: medians over seeds",
            ("run", "backend", "steps/s", "ms an update", "seconds", "solved", "vs torch"),
            (_gpu_row(row, pair[1]) for pair in pairs for row in pair),
        )
    if sweeps := result.get("sweeps"):
        table(
            "A sweep of short trials",
            ("workers", "trials", "training s", "overhead s", "trials/s", "start and exit s"),
            map(_workers_row, sweeps["workers"]),
        )
        console.print(f"two workers finish {_times(sweeps['speedup'])} the trials of one")
        table(
            "Memory of a sweep and its workers",
            ("trials", "MB"),
            ((row["trials"], f"{row['bytes'] / 1e6:.0f}") for row in sweeps["memory"]),
        )
        scores = (compared := sweeps["samplers"])["scores"]
        table(
            f"The winner's score on fresh seeds, after {compared['trials']} trials",
            list(scores),
            ([f"{score:.4g}" for score in pair] for pair in zip(*scores.values(), strict=True)),
        )
        console.print(f"the default wins {compared['wins']}, by {compared['mean_gain']:.3g} a time")
    if rows := result.get("memory"):
        table(
            "The whole command, in a process of its own",
            ("steps", "peak MB", "training s", "command s"),
            (
                (
                    short(row["steps"]),
                    f"{row['peak_memory_bytes'] / 1e6:.1f}",
                    f"{row['train_seconds']:.2f}",
                    f"{row['command_seconds']:.2f}",
                )
                for row in rows
            ),
        )


def _gpu_row(row: Row, plain: Row) -> Sequence[object]:
    solving = row["run"] == "solve"
    return (
        row["run"],
        row["backend"],
        short(row["steps_per_second"]),
        f"{1000 * row['update_seconds']:.3g}" if "update_seconds" in row else "",
        f"{row['train_seconds']:.2f}",
        f"{sum(bool(run['solved']) for run in row['runs'])}/{len(row['runs'])}" * solving,
        _times(
            plain["train_seconds"] / row["train_seconds"]
            if solving
            else row["steps_per_second"] / plain["steps_per_second"]
        ),
    )


def _workers_row(row: Row) -> Sequence[object]:
    keys = ("train_seconds_per_trial", "overhead_seconds_per_trial", "trials_per_second")
    figures = (f"{row[key]:.3g}" for key in (*keys, "start_and_exit_seconds"))
    return (row["workers"], row["trials"], *figures)


def _matrix_row(row: Row) -> Sequence[object]:
    threshold = "" if row["threshold"] is None else f"{row['threshold']:g}"
    reached = bool(threshold) and row["score"] >= row["threshold"]
    return (
        row["env"],
        short(row["env_steps_per_second"]),
        short(row["steps_per_second"]),
        short(row["steps"]),
        f"{row['train_seconds']:.2f}" + " (missed)" * (not reached),
        f"{row['scaled_seconds']:.2f}",
        f"{row['score']:.4g}",
        threshold,
        f"{row['random_score']:.3g}",
        f"{row['solved']}/{len(row['runs'])}",
    )


def _time_taken(side: Row) -> str:
    return f"{side['seconds']:.3g} s, {short(side['steps'])} steps" + " (missed)" * (
        not side["reached"]
    )


def _lead(ours: Row, theirs: Row) -> str:
    """Where they miss, their whole run is the least that they would take."""
    if not ours["reached"]:
        return "none"
    return ">" * (not theirs["reached"]) + _times(theirs["seconds"] / ours["seconds"])


def _landing_row(row: Row) -> Sequence[object]:
    sides = row["runner"], row["stable_baselines3"]
    return (row["seed"], *map(_time_taken, sides), _lead(*sides))


def _threshold_row(row: Row) -> Sequence[object]:
    *ours, theirs = sides = [row[name] for name in ("native", "gymnasium", "stable_baselines3")]
    leads = ", ".join(_lead(side, theirs) for side in ours)
    return (row["env"], row["seed"], *map(_time_taken, sides), leads)


def _sampling_row(row: Row) -> Sequence[object]:
    ours, theirs = row["runner"], row.get("cpprb")
    peer = (f"{1e6 * theirs:.0f}", _times(theirs / ours)) if theirs else ("", "")
    return (f"{row['capacity']:,}", f"{1e6 * ours:.1f}", *peer)


def _phases(row: Row) -> list[str]:
    seconds = row["seconds_by_step"].values()
    return [f"{short(row['steps'] / s)} ({s / sum(seconds):.0%})" if s else "" for s in seconds]
