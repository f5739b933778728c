"""`config=FILE`, which runs a saved config.yaml or a YAML file of the user's."""

from pathlib import Path

from hydra.core.override_parser.types import Override

from runner.config.groups import KIND_KEYS
from runner.config.hydra_source import FILE_GROUP, chosen_options, option_of
from runner.config.overrides import parse, quoted
from runner.config.yaml_file import read_file
from runner.errors import InputError
from runner.storage.run_folder import CONFIG, require_readable_version


def with_config_file(overrides: list[Override]) -> list[Override]:
    """Replaces `config=FILE` by overrides that choose the file's options and then add the file."""
    files = [each for each in overrides if each.key_or_group == FILE_GROUP]
    if not files:
        return overrides
    if len(files) > 1:
        raise InputError("config= takes one file. To run several, write -m config=A,B.")
    others = [each for each in overrides if each is not files[0]]
    typed = {each.key_or_group: str(each.value()) for each in others}
    path = Path(str(files[0].value()))
    file = read_file(path / CONFIG if path.is_dir() else path)
    choices = chosen_options(file)
    if file.format_version:
        require_readable_version(file.path, file.format_version)
        choices["recipe"] = "none"  # a saved config already has its recipe's values
    for group, key in KIND_KEYS.items():
        section = file.tree.get(group)
        if not isinstance(section, dict) or not isinstance(section.get(key), str):
            continue
        if typed.get(group, section[key]) != section[key]:
            raise InputError(
                f"{file.place((group, key))}the file has its own {group}, so {group}="
                f"{typed[group]} cannot apply. Leave that out; {group}.KEY=VALUE changes a key."
            )
        choices[group if key == "name" else f"{group}.{key}"] = section[key]
    words = [f"{key}={quoted(value)}" for key, value in choices.items() if key not in typed]
    return [*parse([*words, f"+{FILE_GROUP}={option_of(file.path)}"]), *others]
