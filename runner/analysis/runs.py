"""Reads saved runs, and groups the runs of an env that differ only in the seed."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runner.analysis.statistics import Records, bootstrap_interval, interquartile_mean
from runner.config.saved import saved_config
from runner.storage.reading import env_name, flat, is_number, read_records, read_summary
from runner.storage.run_folder import CONFIG

# These keys do not affect results.
_BOOKKEEPING = ("wandb.", "log.", "checkpoint.", "rank_timeout", "env.solved_at", "env.timeout")
_FIRST = ("env", "algo", "policy", "seed")


@dataclass(frozen=True)
class Run:
    name: str
    status: str
    note: str | None
    settings: dict[str, Any]  # by dotted key
    score: float | None
    steps: float | None
    seconds: float | None
    records: Records


@dataclass(frozen=True)
class Group:
    label: str
    settings: dict[str, Any]  # only the keys that differ between the env's groups
    runs: list[Run]
    score: float | None
    interval: list[float] | None
    seconds: float | None


def read_run(folder: Path, name: str, notice: Callable[[str], None]) -> Run:
    settings, records = _settings(saved_config(folder / CONFIG)), read_records(folder, notice)
    summary, last = read_summary(folder) or {}, records[-1] if records else {}

    def number(key: str, otherwise: float | None = None) -> float | None:
        return summary[key] if is_number(summary.get(key)) else otherwise

    return Run(
        name,
        str(summary.get("status", "unfinished")),
        str(summary["error"]) if summary.get("error") else None,
        settings,
        number("eval_return"),
        number("steps", last.get("step")),
        number("train_seconds", last.get("seconds")),
        records,
    )


def _settings(tree: Mapping[str, Any]) -> dict[str, Any]:
    plain = json.loads(json.dumps(flat(tree), default=str), parse_constant=str)
    keys = {key: value for key, value in plain.items() if not key.startswith(_BOOKKEEPING)}
    for key in ("name", "id", "source"):
        keys.pop(f"env.{key}", None)
    named = {"env": env_name(tree)}
    for group in ("algo", "policy"):
        kind = keys.pop(f"{group}.cell", None) or keys.get(f"{group}._target_")
        named[group] = str(kind).rpartition(".")[2].lower()
        keys.pop(f"{group}._target_", None)
    return named | keys


def text(value: object) -> str:
    """Formats a value as an override would, with floats rounded."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def differing(runs: Iterable[Run]) -> list[str]:
    """Returns the keys that have different values among the runs that have them."""
    values: dict[str, set[str]] = {}
    for run in runs:
        for key, value in run.settings.items():
            values.setdefault(key, set()).add(repr(value))
    keys = [key for key, seen in values.items() if len(seen) > 1]
    return sorted(keys, key=lambda key: key not in _FIRST)


def grouped(runs: Sequence[Run], notice: Callable[[str], None]) -> dict[str, list[Group]]:
    """Groups the runs by env, since scores compare only within one. The best group is first."""
    envs: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        recipe = repr(sorted(item for item in run.settings.items() if item[0] != "seed"))
        envs.setdefault(run.settings["env"], {}).setdefault(recipe, []).append(run)
    return {env: _ranked([*recipes.values()], notice) for env, recipes in envs.items()}


def _ranked(recipes: Sequence[list[Run]], notice: Callable[[str], None]) -> list[Group]:
    keys = [key for key in differing(runs[0] for runs in recipes) if key != "seed"]
    label_keys, groups = _distinguishing_keys([runs[0] for runs in recipes], keys), []
    shown = {key: _shortest([runs[0].settings.get(key) for runs in recipes]) for key in label_keys}
    for runs in recipes:
        own = runs[0].settings
        label = " ".join(f"{k}={shown[k](own[k])}" for k in label_keys if k in own) or own["algo"]
        scored = [run for run in runs if run.score is not None]
        if len({repr(run.settings.get("seed")) for run in scored}) < len(scored):
            notice(f"a seed comes twice in '{label}' on {own['env']}: its interval is too narrow")
        scores = np.array([run.score for run in scored], float)
        seconds = np.array([run.seconds for run in scored if run.seconds is not None], float)
        groups.append(
            Group(
                label,
                {key: own[key] for key in keys if key in own},
                runs,
                float(interquartile_mean(scores)) if scored else None,
                bootstrap_interval(scores).tolist() if len(scored) > 1 else None,
                float(interquartile_mean(seconds)) if len(seconds) else None,
            )
        )
    return sorted(groups, key=lambda group: (group.score is None, -(group.score or 0)))


def _shortest(values: Sequence[object]) -> Callable[[object], str]:
    """Returns a formatter that rounds floats only if they stay distinct."""
    return text if len({*map(text, values)}) == len({*map(repr, values)}) else repr


def _distinguishing_keys(runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    """Picks a few keys that distinguish the runs, so that labels stay short."""

    def kinds(chosen: Sequence[str]) -> int:
        return len({repr([run.settings.get(key) for key in chosen]) for run in runs})

    chosen: list[str] = []
    for key in keys:
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
