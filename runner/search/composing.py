"""From a sweep file and a command line to a definition, so that no trial waits for Hydra."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra._internal.hydra import Hydra
from omegaconf import DictConfig, OmegaConf

from runner.config.compose import (
    flat_keys,
    hydra_instance,
    options_in,
    parse,
    task_tree,
    user_errors,
)
from runner.config.recipes import compose_run
from runner.config.rerun import quoted
from runner.config.source import placing_keys
from runner.errors import InputError, unknown
from runner.notices import unsaid
from runner.search.definition import LAUNCH_KEYS, Base, Definition, Tree, value_at
from runner.search.file import SweepFile, placed
from runner.search.settings import Settings
from runner.search.space import Dimension

_MARK = "\ue000"  # a value that no config has
_FOLDER_KEYS = ("hydra.sweep.dir", "hydra.run.dir")
_MOST_BASES = 100


def define(
    file: SweepFile,
    settings: Settings,
    words: Sequence[str],
    own: Path | None,
    notice: Callable[[str], None],
) -> tuple[Definition, Path]:
    """Returns the sweep's folder too."""
    with hydra_instance(own) as hydra:
        typed = [override.key_or_group for override in parse(words)]
        with placed(file.source, "overrides"):
            kept = [word for word in file.overrides if _key(word) not in typed]
            parse(kept, hydra)
        words = [*kept, *words]
        _refuse_what_has_no_effect(words)
        config = compose_run(hydra, parse(words, hydra), notice)
        with user_errors():
            folder = Path(config.hydra.sweep.dir)
        space = _without_fixed(file.space, settings.fixed)
        groups = [each for each in space if each.key in options_in(hydra)]
        chosen = {each.key: str(config.hydra.runtime.choices[each.key]) for each in groups}
        configs = [(chosen, config), *_other_configs(hydra, file, words, groups, chosen)]

    from runner.config.schema import check_run  # imports torch, which errors above need not await

    trees = []
    for _, composed in configs:
        with placing_keys(composed):
            trees.append(check_run(task_tree(composed), notice).tree)
    keys = [e.key for e in space if e not in groups and _is_in(trees, e.key, file)]
    if absent := [each.key for each in space if each not in groups and each.key not in keys]:
        notice(f"this config has no {', '.join(absent)}, so the search goes without")
    space = tuple(each for each in space if each in groups or each.key in keys)
    if not space:
        raise InputError(f"no key of {file.source.path} is left to search.")
    bases = tuple(
        Base(options, tree, _links(config, keys))
        for (options, config), tree in zip(configs, trees, strict=True)
    )
    for each in space:
        for base, value in itertools.product(bases, each.extremes * (each not in groups)):
            with placed(file.source, "space", each.key):
                check_run(base.filled({each.key: value}), unsaid)
    if both := [each.key for each in space if each.key in typed]:
        notice(
            f"the search starts from the given {', '.join(both)}, and goes on to other values. "
            f"To hold them, add sweep.fixed=[{','.join(both)}]"
        )
    start = {e.key: chosen[e.key] if e in groups else value_at(trees[0], e.key) for e in space}
    definition = Definition(
        file.source.path.stem,
        _with_target(settings, trees[0]),
        space,
        bases,
        start,
        file.origin,
        {each.key: each.plain() for each in file.space},
    )
    return definition, folder


def _key(word: str) -> str:
    return parse([word])[0].key_or_group


def _refuse_what_has_no_effect(words: Sequence[str]) -> None:
    for override in parse(words):
        key = override.key_or_group
        if override.is_sweep_override():
            raise InputError(
                f"'{override.input_line}' gives several values. In a sweep, make them a choice "
                "in the file's space."
            )
        if key.startswith(("hydra.", "hydra/")) and key not in _FOLDER_KEYS:
            raise InputError(f"{key} would have no effect. A sweep reads hydra.sweep.dir alone.")


def _without_fixed(space: Sequence[Dimension], fixed: Sequence[str]) -> tuple[Dimension, ...]:
    for key in fixed:
        if key not in (keys := [each.key for each in space]):
            raise unknown("key for sweep.fixed", key, keys)
    return tuple(each for each in space if each.key not in fixed)


def _other_configs(
    hydra: Hydra,
    file: SweepFile,
    words: Sequence[str],
    groups: Sequence[Dimension],
    chosen: dict[str, str],
) -> list[tuple[dict[str, str], DictConfig]]:
    """An option brings keys and a recipe of its own, so each combination is composed."""
    for each in groups:
        with placed(file.source, "space", each.key):
            _require_searchable(each.key)
            for option in each.extremes:
                if option not in (options := options_in(hydra)[each.key]):
                    raise unknown(each.key, str(option), options)
    combinations = list(
        itertools.islice(itertools.product(*(each.choices for each in groups)), _MOST_BASES + 1)
    )
    if combinations[_MOST_BASES:]:
        raise InputError(f"the groups' options make over {_MOST_BASES} combinations. Drop some.")
    others, configs = [word for word in words if _key(word) not in chosen], []
    for combination in combinations:
        if (options_ := dict(zip(chosen, combination, strict=True))) != chosen:
            own = [f"{group}={quoted(option)}" for group, option in options_.items()]
            configs.append((options_, compose_run(hydra, parse([*own, *others], hydra), unsaid)))
    return configs


def _require_searchable(key: str) -> None:
    if key.partition(".")[0] in ("seed", *LAUNCH_KEYS) or key == "eval.episodes":
        raise InputError(f"{key} cannot be searched: it does not belong to a recipe. Take it out.")


def _is_in(trees: Sequence[Tree], key: str, file: SweepFile) -> bool:
    with placed(file.source, "space", key):
        _require_searchable(key)
        for tree in trees:
            with suppress(KeyError):
                value_at(tree, key)
                continue
            if key in file.optional:
                return False
            advice = "Only a key that the config has can be searched: `--cfg job` shows those."
            raise unknown("key", key, flat_keys(tree), advice)
    return True


def _links(config: DictConfig, searched: Sequence[str]) -> dict[str, str]:
    """Finds the keys that follow a searched one, by changing that."""
    raw: Any = OmegaConf.to_container(config)
    del raw["hydra"]
    written = [k for k in flat_keys(raw) if k not in searched and "${" in str(value_at(raw, k))]
    links = {}
    for source in searched if written else ():
        marked = config.copy()
        OmegaConf.update(marked, source, _MARK, merge=False, force_add=True)
        for key in written:
            found = OmegaConf.select(marked, key, throw_on_resolution_failure=False)
            if found == _MARK:
                links[key] = source
            elif found != OmegaConf.select(config, key):
                raise InputError(
                    f"{key} is worked out from {source}, which is searched. A sweep follows only "
                    f"a plain ${{{source}}}. Write that, or give {key} a value."
                )
    return links


def _with_target(settings: Settings, tree: Tree) -> Settings:
    if not tree["eval"]["episodes"]:
        raise InputError("a trial's score is its evaluation, so eval.episodes must be above 0.")
    target = tree["env"]["solved_at"] if settings.target is None else settings.target
    if target is None and settings.objective == "time":
        raise InputError(
            "sweep.objective=time needs a score to reach, and this env has no solved_at. "
            "Give one as sweep.target=SCORE."
        )
    return replace(settings, target=target)
