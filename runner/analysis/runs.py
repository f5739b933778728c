"""Reads saved runs, and infers arms: the runs of an env that differ only in the seed."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.analysis.curves import Records
from runner.analysis.many_configs import read_config
from runner.storage.reading import env_name, flat, is_number, read_records, read_summary

# These keys do not affect results.
_BOOKKEEPING = ("wandb.", "log.", "checkpoint.", "rank_timeout", "env.solved_at", "env.timeout")
_FIRST = ("arm", "env", "algo", "policy", "seed")


@dataclass(frozen=True)
class Run:
    name: str
    status: str
    note: str | None
    settings: dict[str, Any]  # by dotted key: those that affect results, with short names
    score: float | None = None
    steps: float | None = None
    seconds: float | None = None
    records: Records = ()
    config: dict[str, Any] = field(default_factory=dict)  # by dotted key: all, as they were saved
    recipe: str | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    def with_error(self, error: str | None) -> "Run":
        """A job that has crashed or hung leaves no summary, so its error comes from elsewhere."""
        if error is None:
            return self
        return replace(self, status="failed", score=None, note=self.note if self.failed else error)

    @property
    def outcome(self) -> str:
        """The status, with the runs that diverged and those that lack the metric set apart."""
        if self.failed and "training diverged" in (self.note or ""):
            return "diverged"
        return (
            "without a score" if self.status == "finished" and self.score is None else self.status
        )


Arms = dict[str, list[Run]]  # by label


def read_run(folder: Path, name: str, notice: Callable[[str], None]) -> Run:
    (tree, recipe), records = read_config(folder), read_records(folder, notice)
    summary, last = read_summary(folder) or {}, records[-1] if records else {}
    config = _plain(tree)

    def number(key: str, otherwise: float | None = None) -> float | None:
        return summary[key] if is_number(summary.get(key)) else otherwise

    return Run(
        name,
        str(summary.get("status", "unfinished")),
        str(summary["error"]) if summary.get("error") else None,
        _settings(env_name(tree), config),
        number("eval_return"),
        number("steps", last.get("step")),
        number("train_seconds", last.get("seconds")),
        records,
        config,
        recipe,
        summary,
        folder,
    )


def unstarted_run(folder: Path, name: str, tree: Mapping[str, Any]) -> Run:
    config = _plain(tree)
    settings = _settings(env_name(tree), config)
    return Run(name, "not started", None, settings, config=config, folder=folder)


def _plain(tree: Mapping[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(json.dumps(flat(tree), default=str), parse_constant=str)
    return config


def _settings(env: str, config: Mapping[str, Any]) -> dict[str, Any]:
    keys = {key: value for key, value in config.items() if not key.startswith(_BOOKKEEPING)}
    for key in ("name", "id", "source"):
        keys.pop(f"env.{key}", None)
    named = {"env": env}
    for group in ("algo", "policy"):
        # A user's class keeps its module's name, since it may be a changed copy of a built-in one.
        named[group] = target = str(keys.pop(f"{group}._target_", None))
        if target.startswith("runner."):
            named[group] = str(keys.pop(f"{group}.cell", None) or target).rpartition(".")[2].lower()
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


def inferred_arms(runs: Sequence[Run]) -> dict[str, Arms]:
    """Returns each env's arms, in the order of their first runs."""
    envs: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        arm = repr(sorted(item for item in run.settings.items() if item[0] != "seed"))
        envs.setdefault(run.settings["env"], {}).setdefault(arm, []).append(run)
    return {
        env: dict(zip(_labels([runs[0] for runs in arms.values()]), arms.values(), strict=True))
        for env, arms in envs.items()
    }


def _labels(runs: Sequence[Run]) -> list[str]:
    # After the keys that differ come those that only some arms have, such as an env's keyword.
    keys = dict.fromkeys([*differing(runs), *(key for run in runs for key in run.settings)])
    chosen = _distinguishing_keys(runs, [key for key in keys if key != "seed"])
    shown = {key: _shortest([run.settings.get(key) for run in runs]) for key in chosen}
    return [
        " ".join(f"{key}={shown[key](own[key])}" for key in chosen if key in own) or own["algo"]
        for own in (run.settings for run in runs)
    ]


def _shortest(values: Sequence[object]) -> Callable[[object], str]:
    """Returns a formatter that rounds floats only if they stay distinct."""
    return text if len({*map(text, values)}) == len({*map(repr, values)}) else repr


def _distinguishing_keys(runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    """Picks a few keys that distinguish the runs, so that labels stay short."""
    chosen: list[str] = []
    kinds = 1
    for key in keys:
        if kinds == len(runs):
            break
        # No setting is NaN, so that stands for a missing key.
        seen = {repr([run.settings.get(k, math.nan) for k in (*chosen, key)]) for run in runs}
        if len(seen) > kinds:
            chosen, kinds = [*chosen, key], len(seen)
    return chosen
