"""Lists the settings in which arms differ. Saved configs hold the recipes' values too."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from runner.analysis.run_sets import RunSet
from runner.analysis.runs import Run

NOT_SET = "(not set)"
_IGNORED = ("seed", "wandb.name", "wandb.group")  # they name a run


@dataclass(frozen=True)
class Difference:
    key: str
    envs: list[str]
    values: dict[str, str]  # by arm; an arm that has no run on these envs yet is missing


def differences(runs: RunSet) -> list[Difference]:
    """Envs on which a key has the same values share one entry."""
    found: dict[tuple[str, str], Difference] = {}
    for env, arms in runs.envs.items():
        values = {arm: _values(started) for arm, own in arms.items() if (started := _started(own))}
        for key in dict.fromkeys(key for own in values.values() for key in own):
            by_arm = {arm: own.get(key, NOT_SET) for arm, own in values.items()}
            if len({*by_arm.values()}) > 1:
                found.setdefault((key, repr(by_arm)), Difference(key, [], by_arm)).envs.append(env)
    first = ("recipe", "algo._target_", "policy._target_")
    return sorted(
        found.values(), key=lambda d: (d.key not in first, NOT_SET in d.values.values(), d.key)
    )


def _started(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.config]


def _values(runs: Sequence[Run]) -> dict[str, str]:
    """A key on which an arm's own runs disagree gets all their values."""
    configs = [run.config | ({"recipe": run.recipe} if run.recipe else {}) for run in runs]
    keys = dict.fromkeys(key for config in configs for key in config if key not in _IGNORED)
    return {
        key: " or ".join(sorted({_exact(c[key]) if key in c else NOT_SET for c in configs}))
        for key in keys
    }


def _exact(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)  # 2 and 2.0 are the same setting
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
