"""Reads one YAML file, as any editor saved it. An error names the file and the line."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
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
# Matches [0,5, 1,5]. Without the spaces, that would be a list of integers.
_LIST_WITH_COMMAS = re.compile(r"\[\s*(-?\d+,\d+)(?:[,;]\s+-?\d+,\d+)+\s*\]")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|(?:^| )#.*""")
_NO_BREAK_SPACE = "there is a no-break space. Use a plain space"
_LONGEST_NUMBER = 400  # characters
_HEADING = re.compile(r"(?:[ \t]*(?:#.*|---(?:[ \t]+#.*|[ \t]*)|%.*)?(?:\n|\Z))*")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    tree: dict[str, Any]
    heading: str  # the comments above the first key
    lines: dict[Key, int]

    @property
    def format_version(self) -> int | None:
        """The version of a config that a run has saved, and None for any other file."""
        return _format_version(self.heading)

    def place(self, key: Key) -> str:
        """Returns the file and the line of a key, as the start of a message."""
        while key and key not in self.lines:
            key = key[:-1]
        return _place(self.path, self.lines.get(key, 1))


def _format_version(heading: str) -> int | None:
    found = re.search(r"^# format_version: (\d{1,9})\s*$", heading, re.MULTILINE)
    return int(found[1]) if found else None


def _place(path: Path, line: int) -> str:
    return f"{path}, line {line}: "


@contextmanager
def placed(file: ConfigFile, *key: str) -> Iterator[None]:
    """Starts the message of any error in the block with the key's file and line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file.place(key)}{error}") from None


def read_file(path: Path) -> ConfigFile:
    file = parsed(path, text_of(path))
    return replace(file, tree=deepcopy(file.tree))


@lru_cache(maxsize=64)  # Hydra asks for a file several times in each composition
def parsed(path: Path, text: str) -> ConfigFile:
    heading = _HEADING.findall(text)[0]
    try:
        loader = _Loader(text, saved=_format_version(heading) is not None)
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
    return ConfigFile(path, tree or {}, heading, lines)


def text_of(path: Path) -> str:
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
    # YAML takes a no-break space for a letter, and may stumble only some lines later.
    for number, line in enumerate(text.split("\n")[: mark.line + 1], 1):
        if "\xa0" in _QUOTED_OR_COMMENT.sub("", line):
            return InputError(f"{_place(path, number)}{_NO_BREAK_SPACE}.")
    if text[mark.index : mark.index + 1] == "\t":
        problem = "YAML takes no tab here. Use spaces"
    elif error.context and begun:
        problem = f"{error.context} from line {begun.line + 1}, {problem}"
    return InputError(f"{_place(path, mark.line + 1)}{problem}.")


def _refusal(mark: Mark, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _lines_of(node: yaml.Node, key: Key) -> dict[Key, int]:
    """Returns the line of each key, and refuses a duplicate, which YAML would silently accept."""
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
    """Counts values and levels as it reads, with each alias at full size, to stop at a limit."""

    def __init__(self, text: str, saved: bool) -> None:
        super().__init__(text)
        self._text, self._saved = text, saved
        self._values = self._deepest = 0
        self._keys: list[object] = []  # those that lead to the node that is being read
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}  # a whole node's values and levels

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        mark, values, deepest = event.start_mark, self._values, self._deepest
        self._deepest = level = len(self._keys)
        is_key = index is None and not isinstance(parent, yaml.SequenceNode)
        self._values += not is_key
        self._require_bounded(mark)
        self._keys.append(getattr(index, "value", index))
        node = super().compose_node(parent, index)
        self._keys.pop()
        assert node is not None
        if not isinstance(event, yaml.AliasEvent):
            self._sizes[node] = self._values - values, self._deepest - level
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
        """Refuses typing mistakes that YAML would silently read as something else."""
        start, end = node.start_mark.index, node.end_mark.index
        comma = None
        if isinstance(node, yaml.SequenceNode):
            listed = _LIST_WITH_COMMAS.fullmatch(self._text, start, end)
            comma = listed and listed[1]
        elif isinstance(node, yaml.ScalarNode) and not node.style:
            if "\xa0" in node.value:
                raise _refusal(node.start_mark, _NO_BREAK_SPACE)
            if not (isinstance(parent, yaml.SequenceNode) and parent.flow_style):
                # It may reach past the node: in {a: 0,5}, the 5 would be the next key.
                found = re.compile(rf"{_WITH_COMMA}(?![\w:.])").match(self._text, start)
                comma = found and found.end() >= end and found[0]
        # In hydra.sweeper.params, `seed: 1,2` lists the values of a multirun.
        if comma and not ("params" in self._keys and "kwargs" not in self._keys):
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
        """Reads values as the command line does. To YAML 1.1, 1e-3 is text and 010 is 8."""
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if value == "None" and not self._saved:  # a run saves null as null, and text as it is
            return f"{_TAG}null"
        if len(value) <= _LONGEST_NUMBER and _FLOAT.fullmatch(value):
            return _TAG + ("int" if _INTEGER.fullmatch(value) else "float")
        if tag in (f"{_TAG}int", f"{_TAG}timestamp", f"{_TAG}value") or ":" in value:
            return f"{_TAG}str"
        return tag


_Loader.add_constructor(f"{_TAG}int", lambda _, node: int(node.value))
