"""Reads an experiment's file, which names its arms, envs and seeds."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config.overrides import MOST_JOBS, parse, quoted, written
from runner.config.values import Checker
from runner.config.yaml_file import ConfigFile, placed, read_file
from runner.errors import InputError, unknown
from runner.ranges import Seed
from runner.storage.reading import flat

_KEYS = ("name", "arms", "envs", "seeds", "overrides", "report")
_EXAMPLES = {
    "arms": "arms: {PPO: [algo=ppo], DQN: [algo=dqn]}",
    "envs": "envs: {cartpole: [], Lander: [env=gym, env.id=LunarLander-v3]}",
    "seeds": "seeds: 20",
}


@dataclass(frozen=True)
class ExperimentFile:
    source: ConfigFile
    name: str
    arms: dict[str, list[str]]  # the overrides of each, by its label
    envs: dict[str, list[str]]
    seeds: list[int]
    overrides: list[str]  # for all the runs
    report: Any


def read_experiment(path: Path, notice: Callable[[str], None]) -> ExperimentFile:
    file = read_file(path)
    for key in map(str, file.tree):
        if key not in _KEYS:
            listed = f"The keys are {', '.join(_KEYS)}. A run's own keys go below overrides."
            raise InputError(f"{file.place((key,))}{unknown('key', key, _KEYS, listed)}")
    for key, example in _EXAMPLES.items():
        if file.tree.get(key) in (None, [], {}, ""):
            raise InputError(f"{path} names no {key}. Add a line such as `{example}`.")
    with placed(file, "overrides"):
        overrides = _words(file.tree.get("overrides"), ("seed", "env"))
    with placed(file, "seeds"):
        seeds = seeds_from(file.tree["seeds"], notice)
    name = file.tree.get("name")
    if isinstance(name, dict | list):
        raise InputError(f"{file.place(('name',))}name must be one line of text.")
    arms, envs = _labelled(file, "arms"), _labelled(file, "envs")
    name = path.stem if name in (None, "") else str(name)
    return ExperimentFile(file, name, arms, envs, seeds, overrides, file.tree.get("report"))


def seeds_from(value: object, notice: Callable[[str], None]) -> list[int]:
    """Takes a count, a list, or Hydra's `range(0,10)`."""
    if isinstance(value, str) and re.fullmatch(r"range\([-\d\s,]+\)", value.strip()):
        numbers = parse([f"seed={value.strip()}"])[0].sweep_iterator()
        value = [seed for seed, _ in zip(numbers, range(MOST_JOBS + 1), strict=False)]
    if isinstance(value, str) and re.fullmatch(r"\d{1,9}", value.strip()):
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and 1 <= value <= MOST_JOBS:
        return list(range(1, value + 1))
    if not isinstance(value, list) or not value:
        raise InputError(
            f"seeds must be a count from 1 to {MOST_JOBS:,}, or a list such as [1, 2, 3], "
            f"not {written(value)}."
        )
    checker = Checker()
    seeds = [checker.check("a seed", seed, Seed) for seed in value]
    checker.report(notice)
    for seed, count in Counter(seeds).most_common(1):
        if count > 1:
            raise InputError(f"the seed {seed} is listed twice, which would count one run twice.")
    return seeds


def _labelled(file: ConfigFile, section: str) -> dict[str, list[str]]:
    """Reads `LABEL: overrides` lines. An entry of a list may be such a line, or an env's name."""
    node = file.tree[section]
    parts = {(section,): node}
    if not isinstance(node, dict):
        items = node if isinstance(node, list) else [node]
        parts = {(section, str(index)): item for index, item in enumerate(items)}  # type: ignore[misc]
    found: dict[str, list[str]] = {}
    for key, part in parts.items():
        if isinstance(part, str) and section == "envs" and "=" not in part:
            entries = [(part, None)]
        elif isinstance(part, dict) and (part is node or not {"name", "label"} & part.keys()):
            # The labels as they are written: to YAML, `no` is false and `1e-3` is 0.001.
            labels = [below[-1] for below in file.lines if below[:-1] == key]
            if len(labels) != len(part) or "<<" in labels:
                raise InputError(f"{file.place(key)}put the labels of the {section} in quotes.")
            entries = list(zip(labels, part.values(), strict=True))
        else:
            raise InputError(
                f"{file.place(key)}each of the {section} needs a label and its overrides, "
                f"as in `{_EXAMPLES[section]}`."
            )
        for label, overrides in entries:
            with placed(file, *key, label):
                if label in found or not label.strip():
                    raise InputError(f"each of the {section} needs a label of its own.")
                words = _words(
                    overrides, ("seed", "hydra", "multirun", *["env"] * (section == "arms"))
                )
                if section == "envs" and not any(w.startswith(("env=", "config=")) for w in words):
                    words = [*_env_named(label), *words]
                found[label] = words
    return found


def _env_named(label: str) -> list[str]:
    kind = "gym" if re.search(r"-v\d+$", label) else "python" if ":" in label else None
    return [f"env={kind}", f"env.id={quoted(label)}"] if kind else [f"env={quoted(label)}"]


def _words(node: object, refused: tuple[str, ...]) -> list[str]:
    """Reads overrides from a list, from one line of text, or from `KEY: VALUE` lines."""
    if isinstance(node, dict):
        words = [f"{key}={written(value)}" for key, value in flat(node).items()]
    elif isinstance(node, str):
        words = _split(node)
    elif isinstance(node, list | None):
        words = []
        for item in node or ():
            words += _words(item, ()) if isinstance(item, dict) else _split(str(item))
    else:
        raise InputError(f"{written(node)} is not an override. Write a list, as in [algo=dqn].")
    require_single_values(words, refused)
    return words


def _split(text: str) -> list[str]:
    """Splits at each space that comes before a KEY=, outside quotes and brackets."""
    words, depth = list[str](), 0
    for token in re.findall(r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S)+""", text):
        if words and (depth or not re.match(r"[+~]|[\w./@]+=", token)):
            words[-1] += f" {token}"
        else:
            words.append(token)
        depth = max(0, depth + sum(map(token.count, "[{(")) - sum(map(token.count, "]})")))
    return words


def require_single_values(words: list[str], refused: tuple[str, ...]) -> None:
    places = {
        "seed": "All arms get the same seeds, from `seeds`",
        "env": "Name the envs below `envs`",
        "hydra": "Put it below `overrides`",
        "multirun": "Put it below `overrides`",
    }
    for override in parse(words):
        key = override.key_or_group
        if override.is_sweep_override():
            raise InputError(f"'{override.input_line}' gives several values. Make each an arm.")
        home = key if key in ("seed", "env") else re.split(r"[./]", key)[0].replace("env", "")
        if home in refused:
            raise InputError(f"{key} cannot be set here. {places[home]}.")
