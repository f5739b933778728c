"""Composition by Hydra, with its errors put in the user's terms."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra._internal.hydra import Hydra
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from runner.config.groups import CONF, group_options
from runner.config.targets import HOMES, is_ours, option_for
from runner.errors import InputError, unknown

CONFIG_NAME = "config"
_USER = "user"
_ALL_KEYS = "`python -m runner --cfg job` shows every key."
# Paths and names, which Hydra's grammar would refuse, split, or read as numbers (2026_01_05).
_FOLDER = re.compile(r"(hydra\.(?:run|sweep)\.dir|env\.source(?!.*,))=(?!['\"])(.*)", re.DOTALL)
_NAME = re.compile(r"(wandb\.(?:project|entity|group|name))=(?!['\"]|null$)([^,]+)")


@contextmanager
def hydra_instance(own: Path | None = None) -> Iterator[Hydra]:
    """Ours, for the length of the block: the caller may be a Hydra app itself.

    `own` is the user's config folder, which is searched first.
    """
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        initialize_config_dir(str(CONF), job_name="runner", version_base="1.3")
        ours = GlobalHydra.instance().hydra
        assert ours is not None
        if own:
            search = ours.config_loader.get_search_path()
            search.prepend(_USER, f"file://{own.absolute()}", SearchPathQuery("main"))
            GlobalHydra.instance().clear()
            ours = Hydra.create_main_hydra2("runner", search)
        yield ours
    finally:
        GlobalHydra.instance().hydra = callers


def options_in(hydra: Hydra | None) -> dict[str, list[str]]:
    sources = hydra.config_loader.get_sources() if hydra else []
    return group_options(next((Path(s.path) for s in sources if s.provider == _USER), None))


@contextmanager
def user_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        causes = [error, *filter(None, [error.__cause__])]
        text = ": ".join(str(cause).split("\n\n")[0].split("\n    full_key")[0] for cause in causes)
        if key := getattr(error, "full_key", None):
            text = f"{key}: {text}"
        raise InputError(" ".join(text.split())) from None


def _as_hydra_reads_it(word: str) -> str:
    if not isinstance(word, str):
        raise InputError(f"an override must be text like 'seed=1', not {word!r}.")
    if re.match(r"device=.*:", word):  # cuda:3 cannot name a file
        return word.replace("device=", "device.name=", 1)
    if match := _FOLDER.fullmatch(word) or _NAME.fullmatch(word):
        key, text = match.groups()
        if not text:
            raise InputError(f"{key} is empty. Give a path, or leave it out.")
        # A shell leaves a ~ alone after KEY=.
        text = os.path.expanduser(text) if match.re is _FOLDER else text  # noqa: PTH111
        return f"{key}={QuotedString(text, Quote.single).with_quotes()}"
    return word


def parse(words: Sequence[str], hydra: Hydra | None = None) -> list[Override]:
    """Checks the options of groups too: Hydra would pass over a recipe that does not exist.

    `hydra` is needed for glob(...), and for the options in a user's folder.
    """
    parser = OverridesParser.create(hydra.config_loader if hydra else None)
    groups, overrides = options_in(hydra), []
    for word in words:
        try:
            override = parser.parse_overrides([_as_hydra_reads_it(word)])[0]
        except OverrideParseException:
            raise InputError(
                f"cannot read '{word}'. Write KEY=VALUE with no spaces around '='; quote text "
                "that has special characters, as in \"KEY='a (b)'\"."
            ) from None
        group = override.key_or_group
        if group == "hydra.searchpath":
            raise InputError(
                "hydra.searchpath is not read. Use --config-dir, or config_dir= in Python."
            )
        sweep = override.is_sweep_override()
        if group in groups and not override.is_delete() and (hydra or not sweep):
            with user_errors():
                options = list(override.sweep_string_iterator()) if sweep else [override.value()]
            for option in options:
                if option not in groups[group]:
                    raise unknown(group, str(option), groups[group])
        overrides.append(override)
    return parser.parse_overrides(_with_outside_keys(overrides))


def _with_outside_keys(overrides: Sequence[Override]) -> list[str]:
    """A class from outside, and an env, have keys that no file of ours lists.

    Those are added without a `+`, since the schema checks their names.
    """
    chosen, open_prefixes, options = {o.key_or_group for o in overrides}, ["env."], []
    for override in overrides:
        group, _, name = override.key_or_group.partition(".")
        if group in HOMES and name == "_target_" and not override.is_delete():
            swept = override.is_sweep_override()
            path = next(override.sweep_string_iterator(), "") if swept else str(override.value())
            open_prefixes += [] if is_ours(group, path) else [f"{group}."]
            options += [] if group in chosen else [f"{group}={option_for(group, path)}"]
    return options + [
        "++" * (line.startswith(tuple(open_prefixes))) + line for line in lines(overrides)
    ]


def lines(overrides: Sequence[Override]) -> list[str]:
    return [str(override.input_line) for override in overrides]


def compose(hydra: Hydra, overrides: Sequence[Override], mode: RunMode = RunMode.RUN) -> DictConfig:
    """The whole config, with Hydra's own node."""
    if mode is RunMode.RUN:
        for override in overrides:
            if override.is_sweep_override():
                raise InputError(
                    f"'{override.input_line}' gives several values. Add -m to run each of them, "
                    "write a list as [a,b], or write a decimal with a point."
                )
    with user_errors():
        try:
            return hydra.compose_config(CONFIG_NAME, lines(overrides), mode, from_shell=False)
        except HydraException as error:
            if missing := re.match(r"Could not override '([\w.]+)'", str(error)):
                groups = [o for o in overrides if o.key_or_group in group_options()]
                defaults = hydra.compose_config(CONFIG_NAME, lines(groups), mode)
                keys = [*group_options(), *flat_keys(task_tree(defaults)), "hydra.run.dir"]
                raise unknown("key", missing[1], keys, _ALL_KEYS) from None
            raise
        except (TypeError, ValueError) as error:  # such as a key below a list
            raise InputError(f"cannot apply {' '.join(lines(overrides))}: {error}") from None


def task_tree(config: DictConfig) -> dict[str, Any]:
    """The config as plain data, with interpolations resolved, and without Hydra's node."""
    with user_errors():
        nodes = {str(key): config[key] for key in config if key != "hydra"}
        return {
            key: OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
            if OmegaConf.is_config(node)
            else node
            for key, node in nodes.items()
        }


def flat_keys(tree: Mapping[str, Any], prefix: str = "") -> list[str]:
    return [
        key
        for name, node in tree.items()
        for key in (
            flat_keys(node, f"{prefix}{name}.") if isinstance(node, dict) else [prefix + name]
        )
    ]
