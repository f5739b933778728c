"""Reads one YAML file, as any editor saved it. An error names the file and the line."""

import json
import re
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from yaml.error import Mark
from yaml.reader import ReaderError

from runner.config import limits
from runner.config.limits import Key
from runner.errors import InputError

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_WITH_COMMA = r"[-+]?[0-9][0-9.]*(?:,[0-9]+)+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
# As in [0,5, 1,5]. Without the spaces it is a list of integers.
_LIST_WITH_COMMAS = re.compile(r"\[\s*(-?\d+,\d+)(?:[,;]\s+-?\d+,\d+)+\s*\]")
_LONGEST_NUMBER = 400  # characters
_TOP = re.compile(r"(?:[ \t]*(?:#.*|---(?:[ \t]+#.*|[ \t]*)|%.*)?(?:\n|\Z))*")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    tree: dict[str, Any]
    heading: str  # the comments above the first key
    lines: dict[Key, int]

    def place(self, key: Key) -> str:
        """To start a message with."""
        while key and key not in self.lines:
            key = key[:-1]
        return _place(self.path, self.lines.get(key, 1))


def _place(path: Path, line: int) -> str:
    return f"{path}, line {line}: "


def read_file(path: Path) -> ConfigFile:
    file = _parsed(path, _text_of(path))
    return replace(file, tree=deepcopy(file.tree))


@lru_cache(maxsize=64)  # Hydra asks for a file several times in each composition
def _parsed(path: Path, text: str) -> ConfigFile:
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        lines = {} if root is None else _lines_of(root, ())
        tree = None if root is None else loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise _explained(error, path, text) from None
    except ReaderError as error:
        place = _place(path, text.count("\n", 0, error.position) + 1)
        raise InputError(
            f"{place}the character U+{error.character:04X} cannot be in YAML. Delete it."
        ) from None
    if not isinstance(tree, dict | None):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    heading = _TOP.match(text)
    return ConfigFile(path, tree or {}, heading[0] if heading else "", lines)


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(limits.MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    if len(content) > limits.MOST_BYTES:
        raise InputError(f"{path} {limits.TOO_LONG}.")
    try:
        # YAML and JSON have the same rule: UTF-8, -16 or -32, told by the first bytes.
        return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        place = _place(path, content.count(b"\n", 0, error.start) + 1)
        raise InputError(f"{place}this is not UTF-8 text. Save the file as UTF-8.") from None


def _explained(error: yaml.MarkedYAMLError, path: Path, text: str) -> InputError:
    mark, begun = error.problem_mark, error.context_mark
    assert mark is not None
    problem = error.problem
    if text[mark.index : mark.index + 1] == "\t":
        problem = "YAML takes no tab here. Use spaces"
    elif error.context and begun:
        problem = f"{error.context} from line {begun.line + 1}, {problem}"
    return InputError(f"{_place(path, mark.line + 1)}{problem}.")


def _refusal(mark: Mark, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _lines_of(node: yaml.Node, key: Key) -> dict[Key, int]:
    """Of each key. YAML's loaders would keep the last of two that are the same."""
    lines: dict[Key, int] = {}
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            lines |= _lines_of(item, (*key, str(index)))
    for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if (below := (*key, str(name.value))) in lines:
            raise _refusal(
                name.start_mark,
                f"duplicate key {'.'.join(below)}, first given in line {lines[below]}. Keep one",
            )
        lines |= {below: name.start_mark.line + 1} | _lines_of(value, below)
    return lines


class _Loader(yaml.SafeLoader):
    """Counts as it reads, with each alias at its full size, so that it can stop at a limit."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._text = text
        self._values = self._level = self._deepest = 0
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}  # a whole node's values and levels

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        mark, values, deepest = event.start_mark, self._values, self._deepest
        self._deepest = self._level
        self._values += isinstance(parent, yaml.SequenceNode) or index is not None  # but no key
        self._require_bounded(mark)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        assert node is not None
        if not isinstance(event, yaml.AliasEvent):
            self._sizes[node] = self._values - values, self._deepest - self._level
            self._require_clean(node, parent)
        elif node in self._sizes:
            self._values = values + self._sizes[node][0]
            self._deepest += self._sizes[node][1]
            self._require_bounded(mark)
        else:
            raise _refusal(mark, f"the alias *{event.anchor} is inside its own anchor")
        self._deepest = max(self._deepest, deepest)
        return node

    def _require_bounded(self, mark: Mark) -> None:
        if self._deepest > limits.MOST_LEVELS:
            raise _refusal(mark, f"the file {limits.TOO_DEEP}")
        if self._values > limits.MOST_VALUES:
            raise _refusal(mark, f"with its aliases written out, the file {limits.TOO_MANY}")

    def _require_clean(self, node: yaml.Node, parent: yaml.Node | None) -> None:
        """Refuses what YAML would read without a word, and not as it was meant."""
        start, end = node.start_mark.index, node.end_mark.index
        comma = None
        if isinstance(node, yaml.SequenceNode):
            listed = _LIST_WITH_COMMAS.fullmatch(self._text, start, end)
            comma = listed and listed[1]
        elif isinstance(node, yaml.ScalarNode) and not node.style:
            if "\xa0" in node.value:
                raise _refusal(node.start_mark, "there is a no-break space. Use a plain space")
            if not (isinstance(parent, yaml.SequenceNode) and parent.flow_style):
                # It may reach past the node: in {a: 0,5}, the 5 would be the next key.
                found = re.compile(rf"{_WITH_COMMA}(?![\w:.])").match(self._text, start)
                comma = found and found.end() >= end and found[0]
        if comma:
            raise _refusal(
                node.start_mark,
                f"{comma} has a comma. Write a decimal as 0.5, a large number as 1_000_000, a list "
                "as [1, 2], and text in quotes",
            )

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (AttributeError, LookupError, TypeError, ValueError):  # as from `!!int x`
            tag = node.tag.replace(_TAG, "!!")
            raise _refusal(node.start_mark, f"the value does not fit its tag {tag}") from None

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Numbers as on the command line. To YAML 1.1, 1e-3 is text, 010 is 8 and 1:30 is 90."""
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if len(value) <= _LONGEST_NUMBER and _FLOAT.fullmatch(value):
            return _TAG + ("int" if _INTEGER.fullmatch(value) else "float")
        if tag in (f"{_TAG}int", f"{_TAG}timestamp", f"{_TAG}value") or ":" in value:
            return f"{_TAG}str"
        return tag


_Loader.add_constructor(f"{_TAG}int", lambda _, node: int(node.value))
