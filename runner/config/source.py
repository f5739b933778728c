"""Serves Hydra a folder of config files, each read by files.py and held to limits.py."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.files import ConfigFile, read_file
from runner.config.limits import Key, require_bounded
from runner.errors import InputError, UnknownError

SCHEME = "runner"
FILE = "config"  # the group whose options are the paths of files anywhere
# The groups whose option is one key's value, and those whose option brings keys of its own.
NAMED_BY = {"device": "name", "wandb": "mode"}
KIND_KEYS = {"env": "name", "algo": "_target_", "policy": "_target_"}
_GLOBAL = "_global_"
_WHOLE = ("recipe", "overlay", FILE)  # their files hold any key


def option_of(path: Path) -> str:
    """As one word, in which Hydra finds no folder, package or interpolation."""
    return quote(str(path), safe="", errors="surrogateescape")


def _path_of(option: str) -> Path:
    return Path(unquote(option, errors="surrogateescape"))


def saved_version(file: ConfigFile) -> int | None:
    """Of a file that a run wrote."""
    found = re.search(r"^# format_version: (\d{1,9})\s*$", file.heading, re.MULTILINE)
    return int(found[1]) if found else None


def chosen_options(tree: Mapping[str, Any]) -> dict[str, str]:
    """The lines of a file that choose as the command line does, such as `env: pong`."""
    groups = (*KIND_KEYS, "recipe", "overlay")
    return {group: tree[group] for group in groups if isinstance(tree.get(group), str)}


class Source(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return SCHEME

    def is_group(self, config_path: str) -> bool:
        return config_path == FILE or super().is_group(config_path)

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith(f"{FILE}/") or super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, option = config_path.partition("/")
        anywhere = group == FILE and bool(option)
        if anywhere:
            file = read_file(_path_of(option))
        else:
            file = read_file(Path(self.path, self._normalize_file_name(config_path)))
        tree = _literal(file.tree) if saved_version(file) else dict(file.tree)
        named = re.search(r"^\s*#\s*@package[ \t]+(\S+)", file.heading, re.MULTILINE)
        package = named[1] if named else _GLOBAL if option and group in _WHOLE else None
        if package == _GLOBAL:
            for name in chosen_options(tree) if anywhere else ():
                del tree[name]  # they are among the overrides by now
            for name, key in NAMED_BY.items():
                if isinstance(tree.get(name), str):
                    tree[name] = {key: tree[name]}
            _require_sections(tree, file)
        home = (package or (group if option else "")).removeprefix(_GLOBAL)
        _require_bounded(tree, tuple(filter(None, home.split("."))), file)
        try:
            config = OmegaConf.create(tree)
        except OmegaConfBaseException as error:
            place = file.place(tuple(re.findall(r"[^][.]+", str(error.full_key))))
            raise InputError(f"{place}{str(error).splitlines()[0]}.") from None
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})


@contextmanager
def placing_keys(config: DictConfig) -> Iterator[None]:
    """Around a check of `config`: an unknown key that came from a file gets that file's line."""
    try:
        yield
    except UnknownError as error:
        key = tuple(error.word.split("."))
        for group, file in _files_of(config) if error.kind == "key" else ():
            # A group's file holds its keys without the group's name.
            for written in {key, key[key[0] == group :]} & file.lines.keys():
                raise InputError(f"{file.place(written)}{error}") from None
        raise


def _files_of(config: DictConfig) -> Iterator[tuple[str, ConfigFile]]:
    """Each group, with the file of its option."""
    runtime = config.hydra.runtime
    folders = [source.path for source in runtime.config_sources if source.schema == SCHEME]
    for group, option in runtime.choices.items():
        paths = [Path(folder, group, f"{option}.yaml") for folder in folders]
        if path := _path_of(option) if group == FILE else next(filter(Path.exists, paths), None):
            yield group, read_file(path)


def _require_sections(tree: dict[str, Any], file: ConfigFile) -> None:
    for name, node in tree.items():
        place, (section, _, rest) = file.place((str(name),)), str(name).partition(".")
        if rest:
            raise InputError(f"{place}in a file, write {name} as {rest}, indented below {section}.")
        if name in (*KIND_KEYS, *NAMED_BY, "hydra") and not isinstance(node, dict):
            raise InputError(f"{place}{name} must have keys, indented below it. Or leave it out.")


def _require_bounded(tree: dict[str, Any], home: Key, file: ConfigFile) -> None:
    """Each file by itself too, since a merge carries out some interpolations."""
    for name in reversed(home):
        tree = {name: tree}
    require_bounded(tree, lambda key: file.place(key[len(home) :]))


def _literal(node: Any) -> Any:
    """A run saves its values resolved, so a ${ in one is text."""
    if isinstance(node, dict):
        return {key: _literal(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_literal(value) for value in node]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", node) if isinstance(node, str) else node
