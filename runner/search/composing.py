"""Composes a sweep's configs once, into a definition, so that no trial waits for Hydra."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from runner.config.compose import Composed, compose
from runner.config.groups import find_option, group_options
from runner.config.hydra_source import hydra_errors
from runner.config.overrides import parse, quoted
from runner.config.request import first_request, unresolved
from runner.config.trees import Tree, value_at
from runner.config.yaml_file import placed
from runner.errors import InputError, unknown
from runner.notices import ignore_note
from runner.search.definition import LAUNCH_KEYS, Base, Definition
from runner.search.file import SweepFile
from runner.search.settings import Settings
from runner.search.space import Dimension
from runner.storage.reading import flat

_MARK = "\ue000"  # a value that no config has
_FOLDER_KEYS = ("hydra.sweep.dir", "hydra.run.dir")


def define(
    file: SweepFile,
    settings: Settings,
    words: Sequence[str],
    config_dir: Path | None,
    notice: Callable[[str], None],
) -> tuple[Definition, Path]:
    """Returns the sweep's definition and its folder."""
    typed = [override.key_or_group for override in parse(words)]
    with placed(file.source, "overrides"):
        words = [*(word for word in file.overrides if not _sets_any(word, typed)), *words]
    _refuse_what_has_no_effect(words)
    request = first_request(words, config_dir, notice)
    if request.is_multirun:
        raise InputError(
            "hydra.mode is MULTIRUN, which does not go with sweep=NAME. Take it out of the config "
            "file, and put the values of hydra.sweeper.params in the sweep's space."
        )
    first = compose(request, notice)
    with hydra_errors():
        folder = Path(first.config.hydra.sweep.dir)
    space = _without_fixed(file.space, settings.fixed)
    groups = [each for each in space if each.key in group_options(config_dir)]
    # If nothing selects an option of a user's config group, the search starts from the first.
    chosen = {each.key: str(request.choices.get(each.key) or each.choices[0]) for each in groups}
    configs = _compose_combinations(first, file, groups, chosen)

    from runner.config.schema import check_run  # late, since it imports torch

    trees = [_checked_tree(composed, notice) for _, composed in configs]
    keys = [e.key for e in space if e not in groups and _is_in(trees, e.key, file)]
    if absent := [each.key for each in space if each not in groups and each.key not in keys]:
        notice(f"this config has no {', '.join(absent)}, so the search leaves that out")
    space = tuple(each for each in space if each in groups or each.key in keys)
    if not space:
        raise InputError(f"no key of {file.source.path} is left to search.")
    bases = tuple(
        Base(options, tree, _links(composed.config, tree, keys), composed.recipe)
        for (options, composed), tree in zip(configs, trees, strict=True)
    )
    for each in space:
        if each in groups:
            continue
        for base, value in itertools.product(bases, each.extremes):
            with placed(file.source, "space", each.key):
                check_run(base.filled({each.key: value}), ignore_note, None, first.probes)
    if both := [each.key for each in space if each.key in typed]:
        notice(
            f"the search starts from the given {', '.join(both)}, and also tries other values. "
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


def _sets_any(word: str, keys: Sequence[str]) -> bool:
    return all(override.key_or_group in keys for override in parse([word]))


def _checked_tree(composed: Composed, notice: Callable[[str], None]) -> Tree:
    """Returns the checked tree, in which the recipe has adapted to the user's values."""
    from runner.launch.jobs import plan_run

    try:  # All trials share the plain recipe, whichever devices they come to use.
        return plan_run(replace(composed, device_kinds=[]), notice, plan_notice=ignore_note)[1]
    except InputError:  # the trials may still work, with other values or on another machine
        return composed.check(notice).tree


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


def _compose_combinations(
    first: Composed, file: SweepFile, groups: Sequence[Dimension], chosen: dict[str, str]
) -> list[tuple[dict[str, str], Composed]]:
    """Composes each combination of the searched groups' options, starting with the chosen one."""
    request = first.request
    for each in groups:
        with placed(file.source, "space", each.key):
            _require_searchable(each.key)
            for option in each.extremes:
                find_option(each.key, str(option), group_options(request.config_dir)[each.key])
    combinations = itertools.product(*(each.choices for each in groups))
    other_words = [word for word in request.words if not _sets_any(word, list(chosen))]
    configs = []
    for combination in dict.fromkeys([tuple(chosen.values()), *combinations]):
        options = dict(zip(chosen, combination, strict=True))
        composed = first
        if not options.items() <= request.choices.items():
            words = [*(f"{key}={quoted(str(name))}" for key, name in options.items()), *other_words]
            other = first_request(words, request.config_dir, ignore_note)
            composed = compose(other, ignore_note, None, first.probes)
        configs.append((options, composed))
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
            raise unknown("key", key, flat(tree), advice)
    return True


def _links(config: DictConfig, tree: Tree, searched: Sequence[str]) -> dict[str, str]:
    """Finds the keys that interpolate a searched key, by changing it and seeing which follow."""
    raw = flat({name: node for name, node in unresolved(config).items() if name in tree})
    written = [key for key, value in raw.items() if key not in searched and "${" in str(value)]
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
    solved_at = tree["env"]["solved_at"] if tree["score"] == "return" else None
    target = solved_at if settings.target is None else settings.target
    if target is None and settings.objective == "time":
        raise InputError(
            "sweep.objective=time needs a score to reach, and this env has no solved_at for it. "
            "Give one as sweep.target=SCORE."
        )
    return replace(settings, target=target)
