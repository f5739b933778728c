"""How large a config may be. It is measured before any interpolation in it is resolved."""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

from omegaconf import AnyNode, grammar_parser
from omegaconf.errors import OmegaConfBaseException
from omegaconf.grammar_visitor import GrammarVisitor

from runner.errors import InputError

MOST_BYTES = 1_000_000
MOST_VALUES = 10_000
MOST_LEVELS = 20

Key = tuple[str, ...]
TOO_DEEP = f"is nested more than {MOST_LEVELS} levels deep, which is the limit"
TOO_MANY = f"holds more than {MOST_VALUES:,} values, which is the limit"
TOO_LONG = f"is longer than {MOST_BYTES:,} bytes, which is the limit"


def bracket_depth(text: str) -> int:
    """Hydra's and OmegaConf's parsers recurse once for each open bracket."""
    return max(accumulate((mark in "[{(") - (mark in "]})") for mark in text), default=0)


def require_bounded(tree: dict[str, Any], place: Callable[[Key], str] = lambda _: "") -> None:
    """Follows every key and interpolation, and stops at a limit. `place` says where a key is."""
    values = characters = 0

    def refusal(key: Key, problem: str) -> InputError:
        return InputError(f"{place(key)}{'.'.join(key)} {problem}.")

    def visit(node: Any, key: Key, trail: tuple[Key, ...]) -> None:
        nonlocal values, characters
        text = node if isinstance(node, str) else ""
        values, characters = values + 1, characters + len(text)
        if key in trail:
            cycle = " -> ".join(".".join(step) for step in (*trail[trail.index(key) :], key))
            raise refusal(trail[-1], f"is in an interpolation cycle: {cycle}. Give one a value")
        if len(trail) > MOST_LEVELS or ("${" in text and bracket_depth(text) > MOST_LEVELS):
            raise refusal(trail[0] if trail else key, f"with its interpolations {TOO_DEEP}")
        if values > MOST_VALUES or characters > MOST_BYTES:
            problem = TOO_MANY if values > MOST_VALUES else TOO_LONG
            raise refusal(trail[0] if trail else key, f"grows so that the config {problem}")
        for name, child in _children(node).items():
            visit(child, (*key, name), (*trail, key))
        for target in _referred_keys(key, text):
            with suppress(KeyError):  # OmegaConf names a key that does not exist
                visit(*_look_up(tree, target), (*trail, key))

    for name, node in _children(tree).items():
        visit(node, (name,), ())


def referred_keys(node: Any, key: Key = ()) -> Iterator[Key]:
    """Yields each key that an interpolation anywhere in `node` refers to."""
    yield from _referred_keys(key, node if isinstance(node, str) else "")
    for name, child in _children(node).items():
        yield from referred_keys(child, (*key, name))


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, dict):
        return {str(name): child for name, child in node.items()}
    return {str(index): child for index, child in enumerate(node)} if type(node) is list else {}


def _look_up(node: Any, key: Key) -> tuple[Any, Key]:
    """Returns the node at `key` and its key, or an interpolation that is on the way to it."""
    for depth, name in enumerate(key):
        if isinstance(node, str):
            return node, key[:depth]
        node = _children(node)[name]
    return node, key


def _referred_keys(key: Key, text: str) -> Iterator[Key]:
    for path in _paths_in(text) if "${" in text else ():
        absolute = path.lstrip(".")
        levels_up = len(path) - len(absolute)
        names = absolute.replace("[", ".").replace("]", "").split(".")
        yield (*(key[:-levels_up] if levels_up else ()), *names)


@functools.lru_cache(maxsize=256)
def _paths_in(text: str) -> list[str]:
    """Runs OmegaConf's own parser with callbacks that note each key and resolve nothing."""
    paths = []

    def on_key(path: str, memo: object) -> AnyNode:
        paths.append(path)
        return AnyNode("?")

    def on_resolver(name: str, args: tuple[Any, ...], args_str: object) -> str:
        if name.startswith(("oc.select", "oc.deprecated", "oc.dict")):
            paths.extend(map(str, args[:1]))
        return "?"

    with suppress(OmegaConfBaseException):  # OmegaConf reports bad syntax itself
        GrammarVisitor(on_key, on_resolver, None).visit(grammar_parser.parse(text))
    return paths
