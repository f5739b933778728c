"""The tables of `bench peers`."""

from collections.abc import Iterator

from runner.bench.measure import Row
from runner.bench.tables.cells import Table, megabytes, times
from runner.logging.console import short


def _stepping(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {
            "envs": row["num_envs"],
            "runner": short(row["runner"]),
            "EnvPool": short(row["envpool"]),
            "ratio": times(row["runner"] / row["envpool"]),
        }
        for row in rows
    )
    yield Table("CartPole alone, in steps/s", cells)


def _sampling(rows: list[Row]) -> Iterator[Table]:
    cells = (
        {"capacity": f"{row['capacity']:,}", "runner": f"{1e6 * row['runner']:.1f}"}
        | (
            {"cpprb": f"{1e6 * row['cpprb']:.0f}", "ratio": times(row["cpprb"] / row["runner"])}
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
            "observations": megabytes(row["observation_bytes"]),
            "the process grows by": megabytes(row["process_bytes"]),
        }
        for row in rows
    )
    yield Table("Replay: MB for a full buffer", cells)


def _time_taken(side: Row) -> str:
    seeds = f", {side['seeds_reached']}/{len(side['runs'])}" if "runs" in side else ""
    missed = "" if side["reached"] else " (missed)"
    return f"{side['seconds']:.3g} s, {short(side['steps'])}{seeds}{missed}"


def _lead(ours: Row, theirs: Row) -> str:
    """If the other library missed the threshold, its whole run is a lower bound."""
    if not ours["reached"]:
        return "none"
    return ">" * (not theirs["reached"]) + times(theirs["seconds"] / ours["seconds"])


def _races(rows: list[Row]) -> Iterator[Table]:
    for key, name in (("stable_baselines3", "Stable-Baselines3"), ("rltools", "RLtools")):
        cells = (
            {
                "env": row["env"],
                "algo": row["algo"],
                "ours, native": _time_taken(row["native"]),
                "ours, on Gymnasium": _time_taken(row["gymnasium"]),
                "theirs, on Gymnasium": _time_taken(row[key]),
                "speedup": ", ".join(
                    _lead(row[ours], row[key]) for ours in ("native", "gymnasium")
                ),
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
            "speedup": _lead(row["runner"], row["stable_baselines3"]),
        }
        for row in rows
    )
    yield Table("LunarLander-v3: time and steps until 100 episodes average 200", cells)


TABLES = (_stepping, _sampling, _storage, _races, _landing)
