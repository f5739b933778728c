"""Checks a new or a resumed sweep, and then starts it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.config.overrides import parse
from runner.config.saved import assign, key_of, refuse_outside_code
from runner.devices.ranks import launched_ranks
from runner.errors import InputError
from runner.launch.workers import warm_up
from runner.notices import Notices, ignore_note
from runner.search.addresses import hiding_passwords, without_password
from runner.search.composing import define
from runner.search.definition import LAUNCH_KEYS, Definition, read_definition
from runner.search.file import find, read_sweep
from runner.search.folder import DEFINITION, holds_sweep, require_free
from runner.search.result import SweepResult
from runner.search.settings import PREFIX, Settings, split_words
from runner.storage.reading import flat

_FIXED_SETTINGS = ("objective", "target", "fixed", "study")
_WHAT_WORKS = (
    "A resume can change the budget, the sampler, the finalists, the workers, the hardware, log.* "
    "and wandb.*. For anything else, start a new sweep."
)


@hiding_passwords()
def start(name: str, words: Sequence[str], config_dir: Path | None = None) -> SweepResult:
    """`name` is the name of a sweep, or the path of a sweep file."""
    started, notices = time.monotonic(), Notices()
    given, words = split_words(words, notices)
    file = read_sweep(find(name, config_dir), notices)
    settings = Settings(**file.settings | given)
    _prepare(settings)
    definition, folder = define(file, settings, words, config_dir, notices)
    if not (joining := _is_shared_in(folder, definition)):
        require_free(folder)
    from runner.search.sweep import run_sweep

    return run_sweep(definition, folder.absolute(), joining, started, notices)


@hiding_passwords()
def resume(folder: Path, words: Sequence[str], allow_import: bool) -> SweepResult:
    """Resumes from the folder's definition. The sweep file is read only to note a change in it."""
    started, notices = time.monotonic(), Notices()
    if not holds_sweep(folder):
        raise InputError(f"{folder} holds no sweep: it has no {DEFINITION}.")
    definition = read_definition(folder / DEFINITION)
    given, words = split_words(words, notices)
    for name in _FIXED_SETTINGS:
        if given.get(name, before := getattr(definition.settings, name)) != before:
            raise InputError(f"{PREFIX}{name} cannot change in a saved sweep. {_WHAT_WORKS}")
    definition = replace(definition, settings=replace(definition.settings, **given))
    _prepare(definition.settings)
    _apply_overrides(definition, words)
    if not allow_import:
        for tree in definition.variants():
            refuse_outside_code(tree, folder / DEFINITION)
    with suppress(InputError):  # it need not be there any more
        file = read_sweep(find(definition.origin), ignore_note)
        if {each.key: each.plain() for each in file.space} != definition.origin_space:
            notices(
                f"the space in {file.source.path} has changed. This sweep keeps the one that "
                "it began with; start a new sweep for the new one"
            )
    from runner.search.sweep import run_sweep

    return run_sweep(definition, folder.absolute(), True, started, notices)


def _prepare(settings: Settings) -> None:
    if launched_ranks().count > 1:
        raise InputError("a sweep does not work under torchrun. It starts its own workers.")
    settings.check()
    if not settings.ray:
        warm_up()


def _is_shared_in(folder: Path, definition: Definition) -> bool:
    """Tells whether the folder belongs to another launch on the same shared study."""
    if not ((storage := definition.settings.storage) and holds_sweep(folder)):
        return False
    there = read_definition(folder / DEFINITION)
    same_database = there.settings.storage == without_password(storage)
    return same_database and there.study_name == definition.study_name


def _apply_overrides(definition: Definition, words: Sequence[str]) -> None:
    for override in parse(words):
        key = key_of(override)
        if key.partition(".")[0] not in LAUNCH_KEYS or key not in flat(definition.tree):
            raise InputError(f"{key} cannot change in a saved sweep. {_WHAT_WORKS}")
        for base in definition.bases:
            assign(base.tree, override)
