"""Parses the words of a command line, such as `algo.gamma=0.9`, into Hydra's overrides."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException

from runner.config import limits
from runner.errors import InputError

MOST_JOBS = 100_000
# These keys take text, which Hydra's grammar would refuse or read as a number (2026_01_05).
_FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
_PATH_KEYS = (*_FOLDER_KEYS, "config", "env.source", "init_from")
_TEXT_KEYS = (*_PATH_KEYS, "wandb.project", "wandb.entity", "wandb.group", "wandb.name")
_QUOTED_OR_NONE = re.compile(
    r"""(?P<quoted>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(?P<is_key>\s*:)?"""
    r"|(?<![^\s,:\[{(])None(?![^\s,\]})])"
)


def parse(words: Iterable[str], loader: ConfigLoader | None = None) -> list[Override]:
    """Parses each word. `algo={gamma: 0.9}` becomes `algo.gamma=0.9`. `loader` serves `glob(*)`."""
    parser, overrides = OverridesParser.create(loader), []
    for word in words:
        try:
            override = parser.parse_overrides([_in_hydras_grammar(word)])[0]
        except OverrideParseException:
            raise InputError(
                f"cannot read '{word}'. Write KEY=VALUE with no spaces around '='; quote text "
                "that has special characters, as in \"KEY='a (b)'\"."
            ) from None
        key, value = override.key_or_group, override.value()
        if key == "hydra.searchpath":
            raise InputError(f"{key} is not read. Use --config-dir, or config_dir= in Python.")
        if isinstance(value, dict) and value and all(str(name).isidentifier() for name in value):
            prefix = "++" if word.startswith("+") else ""
            overrides += parse(f"{prefix}{key}.{name}={written(value[name])}" for name in value)
        else:
            overrides.append(override)
    return overrides


def _in_hydras_grammar(word: str) -> str:
    if not isinstance(word, str):
        raise InputError(f"an override must be text like 'seed=1', not {word!r}.")
    key, equals, text = word.partition("=")
    if len(word) > limits.MOST_BYTES:
        raise InputError(f"the override of {key[:60]} {limits.TOO_LONG}.")
    if key.count(".") + limits.bracket_depth(word) > limits.MOST_LEVELS:
        raise InputError(f"the override of {key[:60]} {limits.TOO_DEEP}.")
    if key == "device" and ":" in text and not text.startswith("{"):
        return f"device.name={text}"  # no option file can be named cuda:3
    if key in _PATH_KEYS and equals and not text:
        raise InputError(f"{key} is empty. Give a path, or leave it out.")
    if values := _text_values(key, text):
        return f"{key}={','.join(values)}"
    if text == "None" or text.startswith(("[", "{")) or "," in text:
        return f"{key}={_QUOTED_OR_NONE.sub(_from_python_literal, text)}"
    return word


def _text_values(key: str, text: str) -> list[str]:
    """Quotes a path, a name or a word with accents. Returns nothing for any other value."""
    has_syntax = any(mark in text for mark in "[]{}()'\"")
    is_text = key in _TEXT_KEYS or not (text.isascii() or has_syntax)
    if not is_text or text[:1] in ("", "'", '"'):
        return []
    # A shell leaves a ~ alone after KEY=.
    expand = os.path.expanduser if key in _PATH_KEYS else str
    if key in _FOLDER_KEYS or (key in _PATH_KEYS and os.path.lexists(expand(text))):
        return [quoted(expand(text))]
    if "," in text and has_syntax:  # such as choice(a,b)
        return []
    return [
        "null" if part in ("null", "None") else quoted(expand(part)) for part in text.split(",")
    ]


def _from_python_literal(match: re.Match[str]) -> str:
    """W&B's agents write values as Python prints them: with None, and with keys in quotes."""
    if match["is_key"]:
        return f"{match['quoted'][1:-1]}:"
    return match["quoted"] or "null"


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def written(value: object) -> str:
    """Writes a value as an override would give it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{written(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(written, value)) + "]"
    if isinstance(value, str):
        return quoted(value)
    return "null" if value is None else str(value)


def lines(overrides: Iterable[Override]) -> list[str]:
    return [str(override.input_line) for override in overrides]


def single_value(override: Override) -> object:
    if override.is_sweep_override() or override.is_delete():
        raise InputError(f"'{override.input_line}' must give {override.key_or_group} one value.")
    return override.value()


class Choice(NamedTuple):
    """One override of one job."""

    line: str
    key: str | None = None  # given only if the override lists plain values, and this is one
    value: object = None


def axes(overrides: Sequence[Override]) -> list[list[Choice]]:
    """Expands each override, such as `seed=1,2`. A job takes one choice from each list."""
    found = []
    for position, override in enumerate(overrides):
        key = override.get_key_element()
        if override.is_hydra_override() and override.is_sweep_override():
            single_value(override)
        if not override.is_sweep_override():
            found.append([Choice(str(override.input_line))])
        elif all(later.get_key_element() != key for later in overrides[position + 1 :]):
            found.append(_swept_values(override))
    if not (count := math.prod(map(len, found))):
        raise InputError("-m has no job to run: a range or glob in the overrides is empty.")
    require_few_jobs(count)
    return found


def require_few_jobs(count: int) -> None:
    if count > MOST_JOBS:
        raise InputError(f"the overrides make more than {MOST_JOBS:,} jobs, which is the limit.")


def _swept_values(override: Override) -> list[Choice]:
    try:
        pairs = zip(override.sweep_string_iterator(), override.sweep_iterator(), strict=True)
        values: list[tuple[str, object]] = list(itertools.islice(pairs, MOST_JOBS + 1))
    except HydraException:
        raise InputError(
            f"-m does not support '{override.input_line}'. List the values, or use sweep=NAME."
        ) from None
    key, choices = override.key_or_group, []
    for text, value in values:
        line = f"{override.get_key_element()}={text}"
        if not isinstance(value, int | float) or key in _TEXT_KEYS:  # parsing is slow
            first = parse([line])[0]
            value = first.value() if first.key_or_group == key else {}
        is_plain = not isinstance(value, list | dict) and not re.search(r"\$\{|^\?{3}$", str(value))
        choices.append(Choice(line, key, value) if is_plain else Choice(line))
    return choices
