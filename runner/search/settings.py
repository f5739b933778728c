"""The keys under `sweep.`, from a file or the command line. docs/sweeps.md has their meanings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from runner.config.overrides import parse
from runner.config.values import Checker
from runner.errors import InputError, unknown
from runner.ranges import Number, Positive, Range, Threads

PREFIX = "sweep."
MOST_TRIALS = 900_000
_TEXTS = ("storage", "study", "ray")  # Hydra's grammar would refuse or split an address


@dataclass(frozen=True)
class Settings:
    objective: Literal["score", "time", "front"] = "score"
    target: Number | None = None
    sampler: Literal["tpe", "gp", "random"] = "tpe"
    prune: Literal["auto"] | bool = "auto"
    fixed: tuple[str, ...] = ()
    trials: Annotated[int, Range(1, MOST_TRIALS)] | None = None
    timeout: Positive | None = None
    trial_timeout: Positive = 3600.0
    finalists: Annotated[int, Range(0, 1000)] = 4
    seeds: Annotated[int, Range(2, 1000)] = 5
    workers: Literal["auto"] | Threads = "auto"
    ray: str | None = None
    storage: str | None = None
    study: str | None = None

    def check(self) -> None:
        if self.trials is None and self.timeout is None:
            raise InputError("the sweep has no budget. Give sweep.trials, sweep.timeout or both.")
        if self.prune is True and self.objective == "front":
            raise InputError("sweep.prune needs one objective, and front has two. Leave it out.")
        if self.study and not self.storage:
            raise InputError("sweep.study names a study in sweep.storage. Give both, or neither.")


KEYS = get_type_hints(Settings, include_extras=True)


def checked_setting(name: str, value: object, checker: Checker) -> Any:
    if name not in KEYS:
        raise unknown("key", PREFIX + name, (PREFIX + key for key in KEYS))
    return checker.check(PREFIX + name, value, KEYS[name])


def split_words(
    words: Sequence[str], notice: Callable[[str], None]
) -> tuple[dict[str, Any], list[str]]:
    """Returns the sweep's settings among the overrides, and the other overrides."""
    settings, others, checker = {}, [], Checker()
    for word in words:
        key, equals, text = str(word).lstrip("+").partition("=")
        if not (key.startswith(PREFIX) and equals):
            others.append(word)
            continue
        name = key.removeprefix(PREFIX)
        if name.partition(".")[0] in ("space", "overrides"):
            raise InputError(
                f"{key} is set in the sweep's file alone. For another space, start a new sweep; "
                "sweep.fixed=[KEY] takes a key out of one."
            )
        if name in _TEXTS or name not in KEYS:
            if not text and name in KEYS:
                raise InputError(f"{key} is empty. Give it a value, or leave it out.")
            value: object = None if text in ("null", "None") else text
        elif (override := parse([f"{key}={text}"])[0]).is_sweep_override():
            raise InputError(f"'{word}' must give {key} one value. Write a list as [a,b].")
        else:
            value = override.value()
        settings[name] = checked_setting(name, value, checker)
    checker.report(notice)
    return settings, others
