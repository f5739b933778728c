"""Turns the numbers in an env's `info` into one value for each episode."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from runner.envs.batch import Flags
from runner.envs.totals import REPORTED

Reduction = Literal["last", "sum", "mean", "max", "min"]
Episode = tuple[int, dict[str, float]]  # the env's row, and its metrics

_REDUCE: dict[str, Callable[[Sequence[float]], float]] = {
    "sum": math.fsum,
    "mean": lambda values: math.fsum(values) / len(values),
    "max": max,
    "min": min,
}
_NOT_METRICS = {"action_mask", "final_obs", "final_info"}
_ENVPOOL_KEYS = {"env_id", "elapsed_step", "players"}  # its own bookkeeping
_RESERVED = ("return", "length", "episodes")  # runner logs these itself


def metric_name(key: object) -> str:
    return f"info_{key}" if key in _RESERVED else str(key)


def _numbers(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yields the finite numbers. One in a nested dict is named by its keys, joined with `_`."""
    for key, value in info.items():
        if isinstance(value, np.generic | np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, int | float):
            if math.isfinite(value) and key not in _NOT_METRICS:
                yield metric_name(f"{prefix}{key}"), float(value)
        elif isinstance(value, Mapping) and key not in _NOT_METRICS:
            yield from _numbers(value, f"{prefix}{key}_")


class InfoMetrics:
    """Follows the running episodes of one process's envs, which are its rows."""

    def __init__(self, reductions: Mapping[str, Reduction], first_row: int, rows: int) -> None:
        self._reductions = {metric_name(k): how for k, how in reductions.items() if how != "last"}
        self._first_row, self._finished = first_row, list[Episode]()
        self._latest: list[dict[Any, Any]] = [{} for _ in range(rows)]
        self._series: list[dict[str, list[float]]] = [defaultdict(list) for _ in range(rows)]

    def add(self, row: int, info: Mapping[Any, Any], stepped: bool = True) -> None:
        """The info of a reset can be an episode's last value, but is not one of its steps."""
        self._latest[row].update(info)
        for name, value in _numbers(info) if self._reductions and stepped else ():
            if name in self._reductions:
                self._series[row][name].append(value)

    def add_batch(self, info: Mapping[str, Any], rows: Flags, ended: Flags | None = None) -> None:
        """Adds some rows of a vector env's info. `ended` is None for the info of a reset."""
        for name, values, present in _columns(info, len(rows)):
            if present is not None:
                needed = rows & present
            elif ended is None:
                continue
            else:  # it comes with every step, so only a reduction needs the earlier values
                needed = rows if metric_name(name) in self._reductions else rows & ended
            for row in needed.nonzero()[0].tolist():
                self.add(row, {name: values[row]}, stepped=ended is not None)

    def end(self, row: int) -> None:
        latest, series = self._latest[row], self._series[row]
        if latest:
            values = {name: v for name, v in _numbers(latest) if name not in self._reductions}
            values |= {name: _REDUCE[self._reductions[name]](v) for name, v in series.items()}
            latest.clear()
            series.clear()
        else:
            values = {}
        self._finished.append((self._first_row + row, values))

    def take(self) -> list[Episode]:
        finished, self._finished = self._finished, []
        return finished


def _columns(
    info: Mapping[str, Any], rows: int, prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    """Yields each name and its values, with the flags of the envs that gave one, or None if all."""
    skipped = _NOT_METRICS | _ENVPOOL_KEYS if info.keys() >= _ENVPOOL_KEYS else _NOT_METRICS
    for key, values in info.items():
        if key in skipped or (str(key)[:1] == "_" and key[1:] in info):
            continue
        if isinstance(values, np.ndarray):
            if values.size == rows:
                yield f"{prefix}{key}", values, info.get(f"_{key}")
        elif isinstance(values, Mapping):
            yield from _columns(values, rows, f"{prefix}{key}_")


def totals_of(episodes: Iterable[Episode], reductions: Mapping[str, Reduction]) -> dict[str, float]:
    """Sums exactly, so that the order of the episodes, and so the worker count, does not matter."""
    zeros = {metric_name(key): 0.0 for key, how in reductions.items() if how == "sum"}
    columns = defaultdict(list)
    for _, values in episodes:
        for name, value in (zeros | values).items():
            columns[name].append(value)
    counts = {REPORTED + name: float(len(values)) for name, values in columns.items()}
    return {name: math.fsum(values) for name, values in columns.items()} | counts
