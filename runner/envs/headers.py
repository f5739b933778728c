"""Compiles a user's C++ env on first use, and caches the library by its content."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

from runner.errors import InputError
from runner.extension import INCLUDE, cache_folder
from runner.notices import say
from runner.scratch import scratch_folder

TEMPLATE = INCLUDE / "user" / "template.hpp"
_MAX_ERROR_LINES = 30


def _compiler() -> list[str]:
    named = os.environ.get("CXX")
    found = named or next(filter(shutil.which, ("c++", "g++", "clang++", "cl")), None)
    words = [found] if found and shutil.which(found) else shlex.split(found or "")
    if not words or not shutil.which(words[0]):
        lack = f"CXX={named} is not a program" if named else "none is on the PATH"
        raise InputError(f"env=cpp needs a C++20 compiler, and {lack}. Install one, or set CXX.")
    return words


def _commands(header: Path) -> tuple[list[str], list[str], list[str]]:
    """Returns the compiler command, its arguments to preprocess, and its arguments to build.

    The flags are those of the built-in envs, so that both round alike.
    """
    compiler, unit = _compiler(), str(INCLUDE / "user" / "unit.cpp")
    if Path(compiler[0]).stem.lower() in ("cl", "clang-cl"):
        flags = ["/nologo", "/std:c++20", "/O2", "/fp:precise", "/utf-8", "/I", str(INCLUDE)]
        return [*compiler, *flags, "/FI", str(header), unit], ["/EP"], ["/LD", "/Feenv.library"]
    flags = ["-std=c++20", "-O3", "-ffp-contract=off", "-fno-math-errno", "-Werror=return-type"]
    flags += ["-fPIC", "-fvisibility=hidden", "-I", str(INCLUDE), "-include", str(header)]
    return [*compiler, *flags, unit], ["-E", "-P"], ["-shared", "-o", "env.library"]


def _run(command: list[str], header: Path, folder: str | None = None) -> bytes:
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if done.returncode:
        lines = (done.stderr or done.stdout).decode(errors="replace").splitlines()
        message = "\n".join(lines[:_MAX_ERROR_LINES])
        raise InputError(f"{header} does not compile. docs/envs.md has the contract.\n{message}")
    return done.stdout


def library_of(header: Path) -> Path:
    if not header.is_file():
        raise InputError(
            f"env.source={header} is not a file. `python -m runner new-env NAME` writes one."
        )
    command, preprocess, build = _commands(header)
    # Hashing the preprocessed source also covers the files that it includes.
    digest = hashlib.sha256(_run([*command, *preprocess], header))
    digest.update(repr(([w for w in command if w != str(header)], platform.machine())).encode())
    library = cache_folder() / f"{digest.hexdigest()[:32]}.library"
    if library.exists():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(library.parent) as folder:
            say(f"compiling {header}", stderr=True)
            _run([*command, *build], header, str(folder))
            Path(folder, "env.library").replace(library)  # atomic, since runs may start together
    except OSError as error:
        raise InputError(
            f"cannot write to {library.parent}: {error.strerror}. Name a folder in RUNNER_CACHE."
        ) from None
    return library
