"""Finds the recipe for an env. docs/config.md has the order."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra._internal.hydra import Hydra
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.config.compose import (
    compose,
    hydra_instance,
    lines,
    options_in,
    parse,
    task_tree,
    user_errors,
)
from runner.config.declared import declared_type
from runner.config.groups import check_own_folder
from runner.config.source import placing_keys
from runner.config.targets import HOMES, import_target, is_ours
from runner.config.values import Checker
from runner.errors import InputError
from runner.notices import unsaid

if TYPE_CHECKING:
    from runner.envs.batch import EnvSource, Factory


def _untuned(env: "EnvSource") -> str:
    """By the env's kind and spaces, and never by a timing, so that a seed repeats."""
    from runner.envs.native import EnvConfig

    # On a smaller image, the fused MLP is far quicker and learns as well.
    if any(field.is_image and field.picture_axes for field in env.spaces.observations.fields):
        return "images"
    if isinstance(env, EnvConfig):
        return "native"
    return "discrete" if env.spaces.actions.choices else "continuous"


def _env_of(config: DictConfig, factory: "Factory | None") -> "EnvSource":
    from runner.config.schema import EnvOnly, check_tree

    with placing_keys(config):
        return check_tree({"env": task_tree(config)["env"]}, EnvOnly, unsaid, factory).config.env


def _refuse_bad_values(config: DictConfig, overrides: Sequence[Override]) -> None:
    """Those that were typed, before anything imports torch. The schema checks all again."""
    with user_errors():
        targets = {group: str(OmegaConf.select(config, f"{group}._target_")) for group in HOMES}
    # Of two overrides of a key, the later counts.
    for key, override in {each.key_or_group: each for each in overrides}.items():
        plain = not override.is_delete() and "${" not in str(override.input_line)
        if plain and (hint := declared_type(key, targets)):
            Checker().check(key, override.value(), hint)
    if any(each.key_or_group.startswith("env.") for each in overrides):
        _env_of(config, None)


def compose_run(
    hydra: Hydra,
    overrides: Sequence[Override],
    notice: Callable[[str], None],
    factory: "Factory | None" = None,
) -> DictConfig:
    config = _with_recipe(hydra, overrides, notice, factory)
    with user_errors():
        policy = config.get("policy")
        target = str(policy.get("_target_")) if isinstance(policy, DictConfig) else None
    if target and not is_ours("policy", target):
        _drop_network_keys(config, target, overrides, notice)
    return config


def _drop_network_keys(
    config: DictConfig, target: str, overrides: Sequence[Override], notice: Callable[[str], None]
) -> None:
    """A recipe may shape one of our networks, which says nothing about a class from outside."""
    from runner.policies.stack import StackConfig

    theirs = getattr(
        getattr(import_target("policy", target), "Config", None), "__dataclass_fields__", {}
    )
    typed = {override.key_or_group.removeprefix("policy.") for override in overrides}
    ours = [field.name for field in fields(StackConfig)]
    if keys := [key for key in ours if key in config.policy and key not in {*theirs, *typed}]:
        notice(f"{target} does not take the recipe's policy.{', policy.'.join(keys)}")
        with open_dict(config):
            for key in keys:
                del config.policy[key]


def _with_recipe(
    hydra: Hydra,
    overrides: Sequence[Override],
    notice: Callable[[str], None],
    factory: "Factory | None",
) -> DictConfig:
    given, words = {override.key_or_group for override in overrides}, lines(overrides)
    if "recipe" in given:
        # An overlay is tuned on top of the env's own recipe, so it goes where that goes.
        overrides = parse(words + ["overlay=none"] * ("overlay" not in given), hydra)
    config, recipes = compose(hydra, overrides), options_in(hydra)["recipe"]
    if OmegaConf.is_missing(config.env, "id") or OmegaConf.is_missing(config.env, "source"):
        key, example = (
            ("source", "my_env.hpp") if config.env.name == "cpp" else ("id", "CartPole-v1")
        )
        raise InputError(f"env={config.env.name} needs env.{key}, as in env.{key}={example}.")
    _refuse_bad_values(config, overrides)
    if "recipe" in given:
        return config
    with user_errors():
        chosen, env = config.hydra.runtime.choices, config.env
        own = env.get("id") or Path(str(env.get("source"))).stem
        recipe = chosen.recipe
        if recipe not in recipes:
            recipe = f"{env.get('name')}/{str(own).rpartition(':')[2]}/{chosen.algo}"
        device = str(OmegaConf.select(config, "device.name"))
    if recipe not in recipes:
        source = _env_of(config, factory)
        recipe = f"untuned/{_untuned(source)}/{chosen.algo}"
        if recipe not in recipes:
            return config
        notice(f"{source.label} has no recipe of its own, so it takes recipe={recipe}")
    variants = [name for name in recipes if name.startswith(f"{recipe}_on_")]
    if variants and (variant := f"{recipe}_on_{_kind_of(device)}") in variants:
        notice(f"device={device} takes recipe={variant}")
        recipe = variant
    if recipe == chosen.recipe:
        return config
    return compose(hydra, parse([*words, f"recipe='{recipe}'"], hydra))


def _kind_of(device: str) -> str:
    """By what torch lists. A probe would take GPU memory in a process that may only compose."""
    from runner.devices.choose import kind
    from runner.devices.machine import this_machine
    from runner.devices.ranks import launched_ranks

    # Ranks may differ in hardware, and must not differ in config.
    if device in ("auto", "gpu") and launched_ranks().count == 1:
        device = next(iter(this_machine().accelerators), "cpu")
    return kind(device)


def compose_tree(
    words: Sequence[str], own: Path | None = None, notice: Callable[[str], None] = unsaid
) -> dict[str, Any]:
    if own:
        check_own_folder(own, notice)
    with hydra_instance(own) as hydra:
        return task_tree(compose_run(hydra, parse(words, hydra), notice))
