"""Composition by Hydra, with its errors put in the user's terms."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from unicodedata import normalize

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from runner.config import limits
from runner.config.groups import CONF, group_options
from runner.config.rerun import overrides_for, quoted
from runner.config.source import FILE, NAMED_BY, SCHEME, Source
from runner.config.targets import HOMES, is_ours, option_for
from runner.errors import InputError, unknown

CONFIG_NAME = "config"
_USER = "user"
_ALL_KEYS = "`python -m runner --cfg job` shows every key."
# Paths and names, which Hydra's grammar would refuse, split, or read as numbers (2026_01_05).
_FOLDER = re.compile(
    r"(hydra\.(?:run|sweep)\.dir|config|(?:env\.source|init_from)(?!.*,|=null$))=(?!['\"])(.*)",
    re.DOTALL,
)
_NAME = re.compile(r"(wandb\.(?:project|entity|group|name))=(?!['\"]|null$)([^,]+)")
_ACCENTED = re.compile(r"([+\w.]+)=(?=.*[^\0-\x7f])([^][,{}()'\"]+)", re.ASCII)


@contextmanager
def hydra_instance(own: Path | None = None) -> Iterator[Hydra]:
    """Ours, for the length of the block: the caller may be a Hydra app itself.

    `own` is the user's config folder, which is searched first.
    """
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        version.setbase("1.3")
        SourcesRegistry.instance().register(Source)
        search = create_config_search_path(f"{SCHEME}://{CONF}")
        if own:
            search.prepend(_USER, f"{SCHEME}://{own.absolute()}", SearchPathQuery("main"))
        yield Hydra.create_main_hydra2("runner", search)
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
    except RecursionError:
        raise InputError(
            "the config has a cycle: a file's `defaults` or an interpolation leads back to itself."
        ) from None


def _as_hydra_reads_it(word: str) -> str:
    if not isinstance(word, str):
        raise InputError(f"an override must be text like 'seed=1', not {word!r}.")
    key = word.partition("=")[0]
    if len(word) > limits.MOST_BYTES:
        raise InputError(f"the override of {key[:60]} {limits.TOO_LONG}.")
    if key.count(".") + limits.bracket_depth(word) > limits.MOST_LEVELS:
        raise InputError(f"the override of {key[:60]} {limits.TOO_DEEP}.")
    if re.match(r"device=.*:", word):  # cuda:3 cannot name a file
        return word.replace("device=", "device.name=", 1)
    if match := _FOLDER.fullmatch(word) or _NAME.fullmatch(word) or _ACCENTED.fullmatch(word):
        key, text = match.groups()
        if not text:
            raise InputError(f"{key} is empty. Give a path, or leave it out.")
        # A shell leaves a ~ alone after KEY=.
        text = os.path.expanduser(text) if match.re is _FOLDER else text  # noqa: PTH111
        return f"{key}={quoted(text)}"
    return word


def parse(words: Sequence[str], hydra: Hydra | None = None) -> list[Override]:
    """Checks the options of groups too: Hydra would pass over a recipe that does not exist.

    `hydra` is needed for glob(...), for the options in a user's folder, and for `config=FILE`.
    """
    parser = OverridesParser.create(hydra.config_loader if hydra else None)
    groups = options_in(hydra)

    def read(word: str) -> Override:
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
        if group not in groups or override.is_delete() or (sweep and not hydra):
            return override
        with user_errors():
            given = list(override.sweep_string_iterator()) if sweep else [override.value()]
        options = [_option(group, str(option), groups[group]) for option in given]
        if options == given:
            return override
        return read(f"{group}={','.join(map(quoted, options))}")

    overrides = [read(word) for word in words]
    if hydra and (files := [o for o in overrides if str(o.input_line).startswith(f"{FILE}=")]):
        if files[1:] or files[0].is_sweep_override():
            raise InputError(f"{FILE}= takes one file.")
        overrides.remove(files[0])
        typed = {o.key_or_group: o.get_value_string().strip("'\"") for o in overrides}
        overrides[:0] = map(read, overrides_for(Path(str(files[0].value())), typed))
    return parser.parse_overrides(_with_outside_keys(overrides))


def _option(group: str, given: str, options: Sequence[str]) -> str:
    """In any case of letters, and whether or not the file system splits an accent off."""
    for option in sorted(options, key=lambda option: option != given):
        if len({normalize("NFC", name).casefold() for name in (option, given)}) == 1:
            return option
    raise unknown(group, given, options)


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
    words = [*_named_keys(overrides), *lines(overrides)]
    with user_errors():
        try:
            config = hydra.compose_config(CONFIG_NAME, words, mode, from_shell=False)
        except InputError:
            raise
        except HydraException as error:
            if missing := re.match(r"Could not override '([\w.]+)'", str(error)):
                groups = [o for o in overrides if o.key_or_group in (*group_options(), FILE)]
                defaults = hydra.compose_config(CONFIG_NAME, lines(groups), mode)
                keys = [*group_options(), *flat_keys(task_tree(defaults)), "hydra.run.dir", FILE]
                raise unknown("key", missing[1], keys, _ALL_KEYS) from None
            raise
        except (TypeError, ValueError) as error:  # such as a key below a list
            raise InputError(f"cannot apply {' '.join(lines(overrides))}: {error}") from None
    limits.require_bounded(cast(dict[str, Any], OmegaConf.to_container(config)))
    return config


def _named_keys(overrides: Sequence[Override]) -> list[str]:
    """So that `device=cpu` wins over a file that has a device, though its group comes earlier."""
    return [
        f"{group}.{NAMED_BY[group]}={override.value()}"
        for override in overrides
        if (group := override.key_or_group) in NAMED_BY
        and override.value() in group_options()[group]
    ]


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
