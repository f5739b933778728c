"""The `wandb` keys of a command that talks to the service."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, get_type_hints

from runner.config.compose import compose_tree
from runner.config.overrides import parse, single_value
from runner.config.values import Checker
from runner.errors import InputError, RunnerError, unknown
from runner.logging.wandb import WandbConfig, error_line

_HINTS = get_type_hints(WandbConfig)


def changes_in(words: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """Parses the overrides. `names` lists the keys below `wandb` that the command takes."""
    keys, changes = [f"wandb.{name}" for name in names], {}
    for override in parse(words):
        if (key := override.key_or_group) not in keys:
            raise unknown("key", key, keys)
        changes[key.removeprefix("wandb.")] = single_value(override)
    return changes


def online(values: Mapping[str, Any]) -> WandbConfig:
    values = {**compose_tree([])["wandb"], **values, "mode": "online"}
    check = Checker().check
    return WandbConfig(**{n: check(f"wandb.{n}", values[n], hint) for n, hint in _HINTS.items()})


@contextmanager
def service(task: str) -> Iterator[None]:
    """Requires a key, and turns whatever the client raises into an error for the user."""
    import wandb

    try:
        if not wandb.login(prompt=False, verify=False):
            raise InputError("W&B has no API key. Run `wandb login`, or set WANDB_API_KEY.")
        yield
    except RunnerError:
        raise
    except Exception as error:
        raise RunnerError(f"W&B could not {task}: {error_line(error)}.") from None
