"""What the user asks for: a job's overrides, and the config files that they select."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Override
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.config_option import with_config_file
from runner.config.groups import CONF, SWITCHED_OFF, check_config_dir, find_option, group_options
from runner.config.hydra_source import ROOT_CONFIG, Source, config_loader, hydra_errors, nested
from runner.config.limits import require_bounded
from runner.config.overrides import axes, lines, parse, written
from runner.config.targets import HOMES, option_for
from runner.config.trees import any_within
from runner.config.yaml_file import ConfigFile
from runner.errors import InputError, unknown
from runner.storage.reading import flat

MULTIRUN = "hydra.mode=MULTIRUN"  # the override that -m stands for
# The extra that installs each of Hydra's launchers.
_LAUNCHERS = {
    "joblib": "joblib",
    "submitit_local": "submitit",
    "submitit_slurm": "submitit",
    "ray": "ray",
}


@dataclass(frozen=True)
class Layer:
    """One selected file, such as env/pong.yaml."""

    group: str
    option: str
    file: ConfigFile
    package: str  # the key below which Hydra puts the file's keys
    tree: dict[str, Any]  # those keys, from the top of the config

    @property
    def is_the_users(self) -> bool:
        return not self.file.path.is_relative_to(CONF)


@dataclass(frozen=True)
class Request:
    """One job before it is composed. The recipe is chosen from this."""

    loader: ConfigLoader
    config_dir: Path | None
    words: Sequence[str]  # the overrides of the whole command, as text
    typed: list[Override]  # this job's, as the user gave them
    overrides: list[Override]  # as Hydra needs them
    choices: dict[str, str | None]  # the option of each group
    layers: list[Layer]  # later ones win
    draft: DictConfig  # the layers and the overrides, without a recipe or Hydra's own files

    def value(self, key: str) -> Any:
        with hydra_errors():
            return OmegaConf.select(self.draft, key)

    @property
    def is_multirun(self) -> bool:
        return str(self.value("hydra.mode")).upper().endswith("MULTIRUN")

    def command(self, words: Sequence[str]) -> list[str]:
        """Returns the arguments of a command with these overrides and the same config folder."""
        return [*(["--config-dir", str(self.config_dir)] if self.config_dir else []), *words]

    def options_of(self, group: str) -> list[str]:
        """Returns the group's chosen option, followed by those that its file extends."""
        extended = [layer.option for layer in reversed(self.layers) if layer.group == group]
        return list(dict.fromkeys([str(self.choices.get(group)), *extended]))

    @property
    def user_keys(self) -> list[str]:
        """The keys that an override or a user's file, but no recipe, sets."""
        keys = [override.key_or_group for override in self.overrides]
        for layer in self.layers:
            if layer.is_the_users and layer.group not in ("recipe", "overlay"):
                keys += flat(layer.tree)
        return keys

    def user_has_set(self, key: str) -> bool:
        return any_within(key, self.user_keys)

    def with_overrides(self, words: Iterable[str]) -> "Request":
        """Returns the request of another job of the same command."""
        if (words := list(words)) == lines(self.typed):
            return self
        return _request(self.loader, self.config_dir, self.words, parse(words))

    def refuse(self, prefixes: tuple[str, ...], advice: str) -> None:
        for override in self.typed:
            if override.key_or_group.startswith(prefixes):
                raise InputError(f"{override.key_or_group} would have no effect. {advice}")


def first_request(
    words: Sequence[str], config_dir: Path | None, notice: Callable[[str], None]
) -> Request:
    """Returns the request of a single run, or of a multirun's first job."""
    if config_dir:
        check_config_dir(config_dir, notice)
    loader = config_loader(config_dir)
    typed = parse(words, loader)
    request = _request(loader, config_dir, words, parse(axis[0].line for axis in axes(typed)))
    if not request.is_multirun:
        for swept in (override for override in typed if override.is_sweep_override()):
            raise InputError(
                f"'{swept.input_line}' gives several values. Add -m to run each of them, "
                "write a list as [a,b], or write a decimal with a point."
            )
    elif grid := axes(sweeper_params(request)):
        return request.with_overrides([*(axis[0].line for axis in grid), *lines(request.typed)])
    return request


def sweeper_params(request: Request) -> list[Override]:
    """Returns `hydra.sweeper.params` as overrides, without those that the command line replaces."""
    params = request.value("hydra.sweeper.params") or DictConfig({})
    if not isinstance(params, DictConfig):
        raise InputError("hydra.sweeper.params must hold keys, as in `seed: 1,2,3`.")
    raw: Any = OmegaConf.to_container(params)
    words = [f"{k}={v if isinstance(v, str) else written(v)}" for k, v in flat(raw).items()]
    typed = {override.key_or_group for override in request.typed}
    return [each for each in parse(words, request.loader) if each.key_or_group not in typed]


def _request(
    loader: ConfigLoader, config_dir: Path | None, words: Sequence[str], typed: list[Override]
) -> Request:
    groups = group_options(config_dir)
    overrides = [_with_exact_option(each, groups) for each in with_config_file(typed)]
    overrides = [*_options_for_classes(overrides), *overrides]
    overrides = _with_new_groups_appended(loader, overrides, groups.keys() - group_options().keys())
    choices, layers = selected_files(loader, lines(overrides))
    for group, option in SWITCHED_OFF.items():
        if choices[group] is None:
            choices[group] = option
    draft = _draft(
        layers, [each for each in overrides if each.key_or_group not in choices], choices
    )
    return Request(loader, config_dir, words, typed, overrides, choices, layers, draft)


def _with_exact_option(override: Override, groups: dict[str, list[str]]) -> Override:
    group, value = override.key_or_group, override.value()
    if group in SWITCHED_OFF and (override.is_delete() or value is None):
        return parse([f"{group}={SWITCHED_OFF[group]}"])[0]
    if group not in groups or override.is_delete() or isinstance(value, list | dict):
        return override
    option = find_option(group, str(value), groups[group])
    return parse([f"{override.get_key_element()}={written(option)}"])[0]


def _options_for_classes(overrides: Sequence[Override]) -> list[Override]:
    """`algo._target_=CLASS` also chooses the option of `algo` that has the class's keys."""
    values = {each.key_or_group: each.value() for each in overrides if not each.is_delete()}
    return parse(
        f"{group}={option_for(group, str(values[f'{group}._target_']))}"
        for group in HOMES
        if f"{group}._target_" in values and group not in values
    )


def _with_new_groups_appended(
    loader: ConfigLoader, overrides: list[Override], own_groups: set[str]
) -> list[Override]:
    """Lets `experiment=NAME` stand for `+experiment=NAME` where no defaults list has the group."""
    unsure = [each for each in overrides if each.get_key_element() in own_groups]
    if not unsure:
        return overrides
    listed, _ = selected_files(loader, lines(each for each in overrides if each not in unsure))
    new = [each for each in unsure if each.key_or_group not in listed]
    return parse(f"{'+' if each in new else ''}{each.input_line}" for each in overrides)


def selected_files(
    loader: ConfigLoader, words: list[str]
) -> tuple[dict[str, str | None], list[Layer]]:
    """Asks Hydra for its defaults list. Returns each group's option, and the files in order."""
    with hydra_errors():
        try:
            found = loader.compute_defaults_list(ROOT_CONFIG, words, RunMode.RUN)
        except MissingConfigException as error:
            _explain_missing_plugin(str(error.missing_cfg_file), error.options or [])
            raise
    choices = {
        group: option and option.removesuffix(".yaml")
        for group, option in found.overrides.known_choices.items()
    }
    sources = [source for source in loader.get_sources() if isinstance(source, Source)]
    layers = []
    for entry in found.defaults:
        path, package = str(entry.config_path), entry.package or ""
        if source := next((each for each in sources if each.is_config(path)), None):
            file, tree, _ = source.read(path)
            tree.pop("defaults", None)
            group, _, option = path.removesuffix(".yaml").partition("/")
            layers.append(Layer(group, option, file, package, nested(tree, package)))
    return choices, layers


def _explain_missing_plugin(config_path: str, options: Sequence[str]) -> None:
    group, _, name = config_path.rpartition("/")
    if group == "hydra/sweeper":
        raise InputError(f"{group}={name} would have no effect. For a search, use sweep=NAME.")
    if group == "hydra/launcher" and (extra := _LAUNCHERS.get(name)):
        advice = f"pip install hydra-{extra}-launcher"
        raise InputError(f"{group}={name} needs runner's extra `{extra}`: {advice}")
    if group == "hydra/launcher":
        raise unknown("launcher", name, {*options, *_LAUNCHERS})


def _draft(
    layers: Sequence[Layer], overrides: Sequence[Override], choices: dict[str, str | None]
) -> DictConfig:
    tree: dict[str, Any] = {"hydra": {"runtime": {"choices": choices, "cwd": str(Path.cwd())}}}
    for layer in layers:
        tree = _merged(tree, layer.tree)
    draft = OmegaConf.create(tree)
    for override in overrides:
        # An override may refer to what the recipe adds. Hydra reports those that really fail.
        with suppress(OmegaConfBaseException, LookupError, TypeError, ValueError):
            parent, _, name = override.key_or_group.rpartition(".")
            if override.is_delete():
                del OmegaConf.select(draft, parent)[name]
            else:
                OmegaConf.update(draft, override.key_or_group, override.value())
    require_bounded(unresolved(draft))
    return draft


def _merged(lower: Any, upper: Any) -> Any:
    if isinstance(lower, dict) and isinstance(upper, dict):
        return lower | {name: _merged(lower.get(name), node) for name, node in upper.items()}
    return lower if upper == "???" and lower is not None else upper


def unresolved(config: DictConfig) -> dict[str, Any]:
    """Returns a config as plain data, with its interpolations as they are written."""
    tree: Any = OmegaConf.to_container(config)
    return dict(tree)
