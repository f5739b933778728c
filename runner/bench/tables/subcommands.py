"""The tables of `bench matrix`, `bench gpu` and `bench sweeps`."""

from collections.abc import Iterator

from runner.bench.measure import Row
from runner.bench.tables.cells import Table, megabytes, times
from runner.logging.console import short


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


def _gpu_cells(row: Row, plain: Row) -> Row:
    solving = row["run"] == "solve"
    return {
        "run": row["run"],
        "backend": row["backend"],
        "steps/s": short(row["steps_per_second"]),
        "ms an update": f"{1000 * row['update_seconds']:.3g}" if "update_seconds" in row else "",
        "seconds": f"{row['train_seconds']:.2f}",
        "solved": f"{sum(bool(run['solved']) for run in row['runs'])}/{len(row['runs'])}" * solving,
        "vs torch": times(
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
        f"two workers finish {times(sweeps['speedup'])} the trials of one",
    )
    yield Table(
        "Memory of a sweep and its workers",
        ({"trials": row["trials"], "MB": megabytes(row["bytes"])} for row in sweeps["memory"]),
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


TABLES = (_matrix, _gpu, _sweeps)
