"""The sums over finished episodes that `Envs.take_totals` returns."""

from collections.abc import Mapping

# If only some episodes report a metric, the key `REPORTED + name` counts those episodes.
REPORTED = "episodes with "


def role_metric(role: str) -> str:
    return f"return_{role}"


def with_counts(totals: Mapping[str, float]) -> dict[str, float]:
    """Returns the metrics alone, each with its own count, so that they can join other totals."""
    names = [name for name in means(totals) if name not in ("return", "length")]
    counts = {REPORTED + name: sum_and_count(totals, name)[1] for name in names}
    return {name: totals[name] for name in names} | counts


def sum_and_count(totals: Mapping[str, float], name: str) -> tuple[float, float]:
    if name not in totals:
        return 0, 0
    return totals[name], totals.get(REPORTED + name, totals["episodes"])


def means(totals: Mapping[str, float]) -> dict[str, float]:
    """Returns the mean of the return, the length and each metric that some episode has reported."""
    own = sorted(name for name in totals if name != "episodes" and not name.startswith(REPORTED))
    pairs = {name: sum_and_count(totals, name) for name in ("return", "length", *own)}
    return {name: total / count for name, (total, count) in pairs.items() if count}
