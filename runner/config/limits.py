"""How large a config may be. It is measured before any interpolation in it is carried out."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from runner.errors import InputError

MOST_BYTES = 1_000_000
MOST_VALUES = 10_000
MOST_LEVELS = 20

Key = tuple[str, ...]
TOO_DEEP = f"is nested more than {MOST_LEVELS} levels deep, which is the limit"
TOO_MANY = f"holds more than {MOST_VALUES:,} values, which is the limit"
TOO_LONG = f"is longer than {MOST_BYTES:,} bytes, which is the limit"

# The key in ${KEY}, and in those of OmegaConf's resolvers that look one up.
_REFERENCE = re.compile(
    r"(?<!\\)\$\{\s*(?:oc\.(?:select|deprecated|dict\.\w+):[\s'\"]*)?(\.*)([\w.\[\]-]+)(?=[\s'\",}$])"
)


def bracket_depth(text: str) -> int:
    """Hydra's and OmegaConf's parsers go down a level for each."""
    steps = (1 if mark in "[{(" else -1 for mark in re.findall(r"[][{}()]", text))
    return max(accumulate(steps), default=0)


def require_bounded(tree: dict[str, Any], place: Callable[[Key], str] = lambda _: "") -> None:
    """Walks the tree as resolving it would, and stops at a limit. `place` says where a key is."""
    values = characters = 0

    def refuse(key: Key, problem: str) -> InputError:
        return InputError(f"{place(key)}{'.'.join(key)} {problem}.")

    def visit(node: Any, key: Key, trail: tuple[Key, ...]) -> None:
        nonlocal values, characters
        text = node if isinstance(node, str) else ""
        values, characters = values + 1, characters + len(text)
        if key in trail:
            circle = " -> ".join(".".join(step) for step in (*trail[trail.index(key) :], key))
            raise refuse(trail[-1], f"is in an interpolation cycle: {circle}. Give one a value")
        if len(trail) > MOST_LEVELS or ("${" in text and bracket_depth(text) > MOST_LEVELS):
            raise refuse(trail[0] if trail else key, f"with its interpolations {TOO_DEEP}")
        if values > MOST_VALUES or characters > MOST_BYTES:
            problem = TOO_MANY if values > MOST_VALUES else TOO_LONG
            raise refuse(trail[0] if trail else key, f"grows so that the config {problem}")
        for name, child in _children(node).items():
            visit(child, (*key, name), (*trail, key))
        for target, found in _references(tree, key, text):
            visit(found, target, (*trail, key))

    for name, node in _children(tree).items():
        visit(node, (name,), ())


def _children(node: Any) -> dict[str, Any]:
    pairs = (
        node.items() if isinstance(node, dict) else enumerate(node) if type(node) is list else ()
    )
    return {str(name): child for name, child in pairs}


def _references(tree: dict[str, Any], key: Key, text: str) -> Iterator[tuple[Key, Any]]:
    """A key that does not exist is left for OmegaConf to name."""
    for dots, path in _REFERENCE.findall(text):
        names = (*key[: -len(dots) if dots else 0], *re.findall(r"[\w-]+", path))
        node: Any = tree
        for depth, name in enumerate(names):
            if isinstance(node, str):  # the path leads through another interpolation
                yield names[:depth], node
                break
            if (node := (node if isinstance(node, dict) else _children(node)).get(name)) is None:
                break
        else:
            yield names, node
