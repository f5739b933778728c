"""All that a sweep needs to make a trial's config, as plain data. Nothing is composed again."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from runner.config.trees import Tree, with_values
from runner.config.values import Checker
from runner.errors import InputError
from runner.search.addresses import without_password
from runner.search.file import FORMAT_VERSION, require_readable
from runner.search.settings import Settings, checked_setting
from runner.search.space import Dimension, read_dimension

# These say where a trial runs and what it shows, so they may differ from launch to launch.
LAUNCH_KEYS = ("device", "inference_device", "threads", "instruction_set", "log", "wandb")


@dataclass(frozen=True)
class Base:
    """The composed config for one combination of the options of the groups that are searched."""

    options: dict[str, str]
    tree: Tree
    links: dict[str, str]  # maps a key that is written as ${KEY} to that searched KEY
    recipe: str | None = None  # the recipe's name, which older sweeps did not store

    def filled(self, params: Mapping[str, Any]) -> Tree:
        values = {key: value for key, value in params.items() if key not in self.options}
        linked = {key: values[source] for key, source in self.links.items() if source in values}
        return with_values(self.tree, linked | values)


@dataclass(frozen=True)
class Definition:
    name: str
    settings: Settings
    space: tuple[Dimension, ...]
    bases: tuple[Base, ...]  # the first has the options that the search starts from
    start: dict[str, Any]  # the recipe's values of the searched keys
    origin: str  # the sweep file
    origin_space: dict[str, Any]  # the file's space, to tell whether the file has changed

    @property
    def tree(self) -> Tree:
        return self.bases[0].tree

    @property
    def study_name(self) -> str:
        return self.settings.study or self.name

    def base_for(self, params: Mapping[str, Any]) -> Base:
        return next(base for base in self.bases if base.options.items() <= params.items())

    def tree_for(self, params: Mapping[str, Any]) -> Tree:
        return self.base_for(params).filled(params)

    def variants(self) -> list[Tree]:
        """Returns configs that together name all the code that a trial could import."""
        choices = [{each.key: choice} for each in self.space for choice in each.choices]
        return [base.filled(params) for base in self.bases for params in ({}, self.start, *choices)]

    def plain_space(self) -> dict[str, Any]:
        return {dimension.key: dimension.plain() for dimension in self.space}

    def identity(self) -> dict[str, Any]:
        """Returns what two launches must agree on for their trials to be comparable."""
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
        plain = asdict(self) | {"space": self.plain_space()}
        if self.settings.storage:
            plain["settings"]["storage"] = without_password(self.settings.storage)
        return {"format_version": FORMAT_VERSION} | plain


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
        raise InputError(f"{path} is damaged, so the sweep cannot be resumed: {error!r}.") from None
    return definition
