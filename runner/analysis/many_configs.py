"""Reads the configs of many runs quickly, by parsing each distinct `key: value` only once."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from runner.config.limits import MOST_LEVELS
from runner.config.yaml_file import parsed, text_of
from runner.errors import InputError
from runner.storage.run_folder import CONFIG, FORMAT_VERSION, VERSION_LINE, noted_recipe

_HEADING = f"{VERSION_LINE}{FORMAT_VERSION}\n"
_COMMENTS = re.compile(r"(?:#.*\n)*")
# An anchor, an alias or the end of the document affects other entries than its own.
_NON_LOCAL_SYNTAX = re.compile(r"[\s\[{,][&*]|\n\.\.\.")
_GROUP = re.compile(r"( *)\w+:\n(?=(\1 +)\w+:\s)")  # a key whose value is more keys


def read_config(folder: Path) -> tuple[dict[str, Any], str | None]:
    """Returns what `saved_config` would, and the recipe's name. Runs share parts of the tree."""
    text = text_of(folder / CONFIG)
    try:
        if text.startswith(_HEADING) and not _NON_LOCAL_SYNTAX.search(text):
            return _mapping(_COMMENTS.sub("", text, count=1), ""), noted_recipe(text)
    except InputError:
        pass  # read as a whole, the file is either valid after all, or the error names its line
    from runner.config.saved import saved_config

    return saved_config(folder / CONFIG), noted_recipe(text)


def _mapping(text: str, indent: str) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for entry in re.split(rf"(?m)^(?={indent}\w)", text):
        found = _entry(entry)
        if not tree.keys().isdisjoint(found):
            raise InputError("a key comes twice")
        tree |= found
    return tree


@lru_cache(maxsize=4096)
def _entry(text: str) -> dict[str, Any]:
    group = _GROUP.match(text)
    if not group or len(group[2]) > MOST_LEVELS:
        return parsed(Path(CONFIG), _HEADING + text).tree
    return dict.fromkeys(_entry(group[0]), _mapping(text[group.end() :], group[2]))
