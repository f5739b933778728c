"""Compiles a `runner.Env` with Numba, and caches the machine code by a hash of all that it uses."""

import functools
import hashlib
import itertools
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from runner.envs.classes import numba_additions, numba_objects  # noqa: F401
from runner.envs.classes.advice import compile_error
from runner.envs.classes.blueprint import Blueprint
from runner.envs.classes.numba_pipeline import FAILURES, ORIGIN, EntryPipeline, Pipeline
from runner.envs.classes.snapshot import Snapshot
from runner.envs.classes.tiles import tile_function
from runner.envs.classes.uncompiled import FAULTS, TileFunction
from runner.errors import InputError
from runner.extension import cache_folder

_OPTIONS = {"boundscheck": True, "pipeline_class": Pipeline}
_loaded: dict[str, TileFunction] = {}  # by digest
_serial_numbers = itertools.count()
RUN: Callable[[int], None]  # each copy of `_entry` has its own


def _entry(address: int) -> int:
    RUN(address)  # noqa: F821
    return 1  # after an exception, Numba returns 0


def _copied(blueprint: Blueprint, snapshot: Snapshot, tag: str) -> tuple[Any, list[Any]]:
    """Returns a copy of the tile function, and each of its two types with its members."""
    layouts = blueprint.layout, blueprint.generator
    kinds = [numba_objects.object_type(layout, tag) for layout in layouts]
    members = [snapshot.members(layout.members(), blueprint.metrics) for layout in layouts]
    env_at, generator_at = map(numba_objects.object_maker, kinds)
    run = snapshot.copy(tile_function(blueprint, env_at, generator_at, numba_objects.array_at))
    snapshot.finish()
    return run, [*zip(kinds, members, strict=True)]


@functools.cache
def _compiler_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return repr((hashlib.sha256(sources).digest(), numba.__version__, np.__version__, sys.version))


def compiled(blueprint: Blueprint, notice: Callable[[str], None]) -> TileFunction:
    layout, snapshot = blueprint.layout, Snapshot()
    _copied(blueprint, snapshot, "")
    snapshot.note(layout.slots, layout.tables, snapshot.places, _compiler_digest())
    digest = snapshot.digest[:32]
    if not snapshot.is_complete:
        notice(f"{blueprint.name} calls machine code of its own, so it is compiled in each run")
        digest += f"_{next(_serial_numbers)}"
    with global_compiler_lock:
        if digest not in _loaded:
            _loaded[digest] = _compile(blueprint, digest, snapshot.is_complete, notice)
    return _loaded[digest]


def _compile(
    blueprint: Blueprint, digest: str, cache: bool, notice: Callable[[str], None]
) -> TileFunction:
    # Names must differ between envs, since all machine code in a process shares one namespace.
    tag = f"_{digest}"
    jit = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    run, types = _copied(blueprint, Snapshot(jit, tag), tag)
    for kind, members in types:
        numba_objects.add_members(kind, members, _OPTIONS)
    code = _entry.__code__.replace(co_filename=str(_cache_marker(digest)))
    entry = FunctionType(code, {"RUN": run, "__name__": __name__})
    entry.__qualname__, entry.__doc__ = f"entry{tag}", blueprint.name
    FAILURES.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            function = numba.cfunc("int64(int64)", cache=cache, pipeline_class=EntryPipeline)(entry)
        except Exception:
            if not FAILURES:
                raise
            raise compile_error(blueprint, FAILURES) from None
    if any("Cannot cache" in str(warning.message) for warning in caught):
        notice(
            f"{blueprint.name} reads a global array of over 1 MB, so it is compiled in each run. "
            "Make the array an attribute of the class"
        )
    return TileFunction(function.address, function, False)


def _cache_marker(digest: str) -> Path:
    """Numba keeps a function's machine code beside its source file, so this stands in for one."""
    path = cache_folder() / "envs" / f"{digest}.py"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # a new time of change would empty Numba's cache
            path.touch(exist_ok=False)
    except OSError as error:
        raise InputError(
            f"cannot write to {path.parent}: {error.strerror}. Name a folder in RUNNER_CACHE."
        ) from None
    return path


def catch_faults() -> None:
    """Numba reports an exception in a C callback as unraisable. This hook keeps those of envs."""
    if getattr(previous := sys.unraisablehook, "__module__", "") == __name__:
        return

    def hook(report: Any) -> None:
        if isinstance(report.object, str) and report.object == ORIGIN:
            FAULTS[threading.get_ident()] = report.exc_value
        else:
            previous(report)

    sys.unraisablehook = hook
