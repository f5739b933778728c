"""`config=FILE`: a run's saved config.yaml, or a file of the user's, below the command line."""

from collections.abc import Mapping
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from runner.config.files import read_file
from runner.config.source import FILE, KIND_KEYS, chosen_options, option_of, saved_version
from runner.errors import InputError
from runner.storage.run_folder import CONFIG, require_readable_version


def overrides_for(path: Path, typed: Mapping[str, str]) -> list[str]:
    """They choose the options that the file is for, and then lay it over them.

    `typed` has the other overrides' values, by key.
    """
    file = read_file(path / CONFIG if path.is_dir() else path)
    if not file.tree:
        raise InputError(f"{file.path} has no keys.")
    if version := saved_version(file):
        require_readable_version(file.path, version)
    # A saved config has its recipe's values in it.
    choices = ({"recipe": "none"} if version else {}) | chosen_options(file.tree)
    for group, key in KIND_KEYS.items():
        keys = file.tree.get(group)
        if not isinstance(keys, dict) or not isinstance(kind := keys.get(key), str):
            continue
        if typed.get(group, kind) != kind:
            raise InputError(
                f"{file.place((group, key))}the file has its own {group}, so {group}="
                f"{typed[group]} cannot apply. Leave that out; {group}.KEY=VALUE changes a key."
            )
        choices[group if key == "name" else f"{group}.{key}"] = kind
    return [
        *(f"{key}={quoted(value)}" for key, value in choices.items() if key not in typed),
        f"+{FILE}={option_of(file.path)}",
    ]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
