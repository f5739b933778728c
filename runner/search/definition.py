"""All that a sweep needs to make a trial's config, as plain data. Nothing is composed again."""

import copy
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from runner.config.values import Checker
from runner.errors import InputError
from runner.search.file import FORMAT_VERSION, require_readable
from runner.search.settings import Settings, checked_setting
from runner.search.space import Dimension, read_dimension

Tree = dict[str, Any]

# These say where a trial runs and what it shows, so they may differ from launch to launch.
LAUNCH_KEYS = ("device", "inference_device", "threads", "instruction_set", "log", "wandb")


def _place_in(node: Any, name: str) -> Any:
    """An item of a list is named by its index."""
    if isinstance(node, list) and name in map(str, range(len(node))):
        return int(name)
    if not isinstance(node, dict):
        raise KeyError(name)
    return name


def value_at(tree: Tree, key: str) -> Any:
    """Raises KeyError."""
    node: Any = tree
    for name in key.split("."):
        node = node[_place_in(node, name)]
    return node


def with_values(tree: Tree, values: Mapping[str, Any]) -> Tree:
    tree = copy.deepcopy(tree)
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        node = value_at(tree, section) if section else tree
        node[_place_in(node, name)] = value
    return tree


@dataclass(frozen=True)
class Base:
    """The composed config for one combination of the options of the groups that are searched."""

    options: dict[str, str]
    tree: Tree
    links: dict[str, str]  # each key that is written as ${KEY} of a searched one

    def filled(self, params: Mapping[str, Any]) -> Tree:
        values = {key: value for key, value in params.items() if key not in self.options}
        linked = {key: values[source] for key, source in self.links.items() if source in values}
        return with_values(self.tree, linked | values)


@dataclass(frozen=True)
class Definition:
    name: str
    settings: Settings
    space: tuple[Dimension, ...]
    bases: tuple[Base, ...]  # the first is the recipe's
    start: dict[str, Any]  # the recipe's values of the searched keys
    origin: str  # the sweep file
    origin_space: dict[str, Any]  # as that had it, to tell whether it has changed

    @property
    def tree(self) -> Tree:
        return self.bases[0].tree

    def tree_for(self, params: Mapping[str, Any]) -> Tree:
        base = next(b for b in self.bases if all(params[g] == o for g, o in b.options.items()))
        return base.filled(params)

    def variants(self) -> list[Tree]:
        """Configs that between them name all the code that a trial could."""
        choices = [{each.key: choice} for each in self.space for choice in each.choices]
        return [base.filled(params) for base in self.bases for params in ({}, self.start, *choices)]

    def plain_space(self) -> dict[str, Any]:
        return {dimension.key: dimension.plain() for dimension in self.space}

    def identity(self) -> dict[str, Any]:
        """What two launches must agree on for their trials to be comparable."""
        configs = [
            {key: node for key, node in base.tree.items() if key not in LAUNCH_KEYS}
            for base in self.bases
        ]
        own = {"objective": self.settings.objective, "target": self.settings.target}
        plain: dict[str, Any] = json.loads(
            json.dumps(own | {"space": self.plain_space(), "config": configs})
        )
        return plain

    def plain(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | asdict(self) | {"space": self.plain_space()}


def read_definition(path: Path) -> Definition:
    try:
        plain = json.loads(path.read_bytes())
        require_readable(path, plain.pop("format_version"))
        settings = {k: checked_setting(k, v, Checker()) for k, v in plain["settings"].items()}
        plain["settings"] = Settings(**settings)
        plain["space"] = tuple(read_dimension(*entry) for entry in plain["space"].items())
        plain["bases"] = tuple(Base(**base) for base in plain["bases"])
        definition = Definition(**plain)
        definition.tree_for(definition.start)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        raise InputError(f"{path} is damaged, so the sweep cannot go on: {error!r}.") from None
    return definition
