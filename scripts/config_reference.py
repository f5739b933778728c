"""Writes docs/config-reference.md: `python scripts/config_reference.py`.

Types and ranges come from the dataclasses and the envs' headers, and defaults from conf/. A key's
meaning is its comment in conf/, with any further comment lines that are indented below it. A key
that several options share has its comment in one file: see `comment_files`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.envs.classes.config import ClassEnvConfig
from runner.envs.native import EnvConfig
from runner.policies.scaling import ScalingConfig

ROOT = Path(__file__).resolve().parents[1]
CONF, PAGE = ROOT / "conf", ROOT / "docs" / "config-reference.md"
COMMAND = "python scripts/config_reference.py"

PYTHON_ENVS = ("gym", "envpool", "pettingzoo")
# A group's other options take missing comments from these files, in this order.
LENDERS = {
    "algo": ("dqn", "ppo"),
    "policy": ("lstm", "mlp"),
    "env": ("gym", "breakout", "python"),
    "wandb": ("disabled",),
}
SET_BY_GROUP = ("algo._target_", "policy._target_", "env.name", "device.name", "wandb.mode")
REQUIRED = dict.fromkeys(PYTHON_ENVS, "env.id") | {"cpp": "env.source", "python": "env.id"}
KINDS = {int: "integer", float: "number", bool: "boolean", str: "text", dict: "keys"}

INTRODUCTION = f"""\
# Config reference

<!-- Written by `{COMMAND}`. Edit the comments in conf/, and run that. -->

This page lists every config key with its type, its range and its default. [Config](config.md)
explains how to set a key, and [Sweeps](sweeps.md#keys) lists the keys under `sweep.`.

A [recipe](config.md#recipes) replaces some of these defaults with tuned values. To see the values
that a run would really use, add `--cfg job`, as in `python -m runner --cfg job env=pong`.

In a range, a square bracket includes the bound and a round bracket excludes it. The value `null`
switches a feature off, unless the key's description says otherwise."""


@dataclass(frozen=True)
class Key:
    name: str
    takes: str
    meaning: str


Defaults = dict[Key, str]


def options(group: str) -> list[str]:
    names = (file.stem for file in (CONF / group).glob("*.yaml"))
    return sorted(name for name in names if name != "custom")  # which has no keys of its own


def comments_in(text: str) -> dict[str, str]:
    lines = text.splitlines()

    def walk(mapping: yaml.MappingNode, prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in mapping.value:
            end = value.end_mark
            if isinstance(value, yaml.MappingNode) and not value.flow_style:
                yield from walk(value, f"{prefix}{key.value}.")
            elif end.line == key.start_mark.line and "#" in lines[end.line][end.column :]:
                rest = "\n".join(lines[end.line :])[end.column :]
                comment = re.match(rf".*(\n {{{key.start_mark.column + 1},}}#.*)*", rest)
                assert comment
                yield prefix + key.value, re.sub(r"(^|\n) +# ?", " ", comment[0]).strip()

    root = yaml.compose(text)
    return dict(walk(root, "")) if isinstance(root, yaml.MappingNode) else {}


@cache
def comments(file: Path) -> dict[str, str]:
    prefix = "" if file.parent == CONF else f"{file.parent.name}."
    return {prefix + key: text for key, text in comments_in(file.read_text("utf-8")).items()}


def comment_files(group: str, option: str) -> list[Path]:
    """Lists the files that may hold a key's comment, in the order in which they are tried."""
    names = []
    if group:
        own = yaml.safe_load((CONF / group / f"{option}.yaml").read_text("utf-8"))
        bases = [base for base in own.get("defaults", []) if base in options(group)]
        lenders = [
            name for name in LENDERS[group] if name not in PYTHON_ENVS or option in PYTHON_ENVS
        ]
        names = [option, *bases, *lenders]
    return [*(CONF / group / f"{name}.yaml" for name in names), CONF / "config.yaml"]


def meaning(key: str, files: Sequence[Path]) -> str:
    for file in files:
        if key in comments(file):
            return comments(file)[key]
    raise SystemExit(f"{key} has no meaning. Put a comment beside it in {files[0]}.")


def number(value: float) -> str:
    if value == 2**63 - 1:
        return "2^63 - 1"
    short = f"{value:.0e}"
    if abs(value) >= 1e6 and float(short) == value:
        text = short
    else:
        text = str(int(value)) if value % 1 == 0 else f"{value:.7g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def takes(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        kind, span = arguments
        ends = f"{number(span.low)}, {number(span.high)}"
        return (
            f"{takes(kind)} {'(' if span.open_low else '['}{ends}{')' if span.open_high else ']'}"
        )
    if origin is Literal:
        return ", ".join(f"`{word}`" for word in arguments)
    if origin in (Union, UnionType):
        return " or ".join(map(takes, arguments))
    if origin in (tuple, list):
        return f"list of {takes(arguments[0])}"
    return "`null`" if hint is type(None) else KINDS[origin or hint]


def written(value: object) -> str:
    """Formats a value as an override would give it."""
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return number(value) if isinstance(value, int | float) else str(value)


def leaves(tree: Mapping[str, Any], config: Any, prefix: str) -> Iterator[tuple[str, Any, object]]:
    """Yields each key of `tree`, with its type from the dataclasses in `config` and its value."""
    # An algorithm or a policy has its keys in the `config` that stands beside its class.
    owners = [config, *([config.config] if hasattr(config, "target") else [])]
    late = {"ScalingConfig": ScalingConfig}  # the config classes name it without importing it
    hints = {
        name: hint
        for owner in owners
        for name, hint in get_type_hints(type(owner), localns=late, include_extras=True).items()
    }
    if isinstance(config, EnvConfig):
        hints |= config.parameter_types
    for name, value in tree.items():
        if isinstance(value, dict) and value:
            owner = next(owner for owner in owners if hasattr(owner, name))
            yield from leaves(value, getattr(owner, name), f"{prefix}{name}.")
        elif prefix + name not in SET_BY_GROUP:
            yield prefix + name, hints[name], value


def keys_of(group: str = "", option: str = "") -> Defaults:
    """Returns the keys of one option, or by default the keys that belong to no group."""
    required = REQUIRED.get(option)
    words = [*([f"{group}={option}"] if group else []), *([f"{required}=x"] if required else [])]
    if option in ("cpp", "python"):  # composing these needs a user's code
        keys = yaml.safe_load((CONF / group / f"{option}.yaml").read_text("utf-8"))
        hints = get_type_hints(ClassEnvConfig, include_extras=True) | {"source": str, "id": str}
        found = [(f"env.{n}", hints[n], value) for n, value in keys.items() if n != "name"]
    else:
        checked = check_run(compose_tree([*words, "recipe=none"]), print)
        found = list(leaves(checked.tree, checked.config, ""))
    return {
        Key(name, takes(hint), meaning(name, comment_files(group, option))): (
            "required" if name == required else f"`{written(value)}`"
        )
        for name, hint, value in found
        if (first := name.partition(".")[0]) == group or not (group or first in LENDERS)
    }


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))


def key_table(keys: Defaults) -> str:
    rows = [(f"`{key.name}`", key.takes, default, key.meaning) for key, default in keys.items()]
    return table(("key", "type and range", "default", "meaning"), rows)


def sections(group: str, by_option: Mapping[str, Defaults]) -> Iterator[str]:
    """Yields a table for each set of options that share keys, so that no key appears twice."""
    shared: dict[tuple[str, ...], Defaults] = defaultdict(dict)
    for key in dict.fromkeys(key for keys in by_option.values() for key in keys):
        having = tuple(option for option, keys in by_option.items() if key in keys)
        alike = defaultdict(list)
        for option in having:
            alike[by_option[option][key]].append(option)
        each = "; ".join(f"{default} ({', '.join(names)})" for default, names in alike.items())
        shared[having][key] = each if len(alike) > 1 else by_option[having[0]][key]
    for having in sorted(shared, key=lambda having: (-len(having), having)):
        yield f"### {group}: {', '.join(having)}\n\n{key_table(shared[having])}"


def env_sections() -> Iterator[str]:
    envs = {option: keys_of("env", option) for option in options("env")}
    common = [key for key in envs["breakout"] if all(key in keys for keys in envs.values())]
    yield key_table(dict.fromkeys(common, "see the next table"))
    rows = [(f"`{env}`", *(keys.pop(key) for key in common)) for env, keys in envs.items()]
    yield table(("`env=`", *(f"`{key.name}`" for key in common)), rows)
    yield from sections("env", {option: envs.pop(option) for option in PYTHON_ENVS})
    for option, keys in envs.items():
        yield from sections("env", {option: keys})


def parts() -> Iterator[str]:
    yield INTRODUCTION
    yield "## Groups"
    chosen = yaml.safe_load((CONF / "config.yaml").read_text("utf-8"))["defaults"]
    default = {k: v for entry in chosen if isinstance(entry, dict) for k, v in entry.items()}
    rows = [
        (
            f"`{group}`",
            ", ".join(f"`{o}`" for o in options(group)),
            f"`{default[group]}`",
            f"`{key}`",
        )
        for key in SET_BY_GROUP
        if (group := key.partition(".")[0])
    ]
    yield table(("group", "options", "default", "the key that it sets"), rows)
    yield (
        "`device` also takes `cuda:N`. A `_target_` may name [your own class](extending.md), and "
        "the fields of its `Config` then become keys. `hydra.run.dir` sets the folder of a run, "
        "and `hydra.sweep.dir` sets the folder of a multirun or a sweep."
    )
    plain_first = sorted(keys_of().items(), key=lambda item: "." in item[0].name)
    yield f"## The run\n\n{key_table(dict(plain_first))}"
    yield f"## W&B\n\n{key_table(keys_of('wandb', 'disabled'))}"
    for title, group in (("Algorithms", "algo"), ("Policies", "policy")):
        yield f"## {title}"
        yield from sections(group, {option: keys_of(group, option) for option in options(group)})
    yield "## Envs"
    yield from env_sections()


def page() -> str:
    return "\n\n".join(parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
