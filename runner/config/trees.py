"""Reads and changes a tree, which is a config as plain data, by dotted keys."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

Tree = dict[str, Any]


def _index_in(node: Any, name: str) -> Any:
    """In a dotted key, an item of a list is named by its index."""
    if isinstance(node, list) and name in map(str, range(len(node))):
        return int(name)
    if not isinstance(node, dict):
        raise KeyError(name)
    return name


def value_at(tree: Tree, key: str) -> Any:
    """Raises KeyError if the tree has no such key."""
    node: Any = tree
    for name in key.split("."):
        node = node[_index_in(node, name)]
    return node


def any_within(key: str, keys: Iterable[str]) -> bool:
    """Tells whether one of `keys` is `key`, or a key in it."""
    return any(f"{other}.".startswith(f"{key}.") for other in keys)


def with_values(tree: Tree, values: Mapping[str, Any]) -> Tree:
    """Returns a copy with the values set."""
    tree = copy.deepcopy(tree)
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        node = value_at(tree, section) if section else tree
        node[_index_in(node, name)] = value
    return tree
