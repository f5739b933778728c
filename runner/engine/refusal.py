"""The error that makes a step fall back to torch, and the line of the user's code that it names."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FrameType

import torch

_PACKAGE = Path(__file__).parents[1]
_STANDARD = sysconfig.get_path("stdlib")
_INSTALLED = ("site-packages", "dist-packages")
_SPECS = filter(None, map(find_spec, ("torch", "numpy", "omegaconf")))
_LIBRARIES = ("<frozen", *(f"{Path(s.origin).parent}{os.sep}" for s in _SPECS if s.origin))
_PLUMBING = tuple(str(_PACKAGE / path) for path in ("engine", "backends", "devices/compute.py"))


class UnsupportedError(Exception):
    """A step cannot be fused. The message completes "the step runs in torch, because"."""


def unrecorded() -> AbstractContextManager[object]:
    """Suspends recording, so that recorded code can make a tensor that outlives the record."""
    guard: AbstractContextManager[object] = torch._C._DisableTorchDispatch()
    return guard


@cache
def is_library(file: str) -> bool:
    """Whether the file belongs to torch, numpy, OmegaConf or Python itself."""
    if file.startswith(_STANDARD) and not any(name in file for name in _INSTALLED):
        return True
    return file.startswith(_LIBRARIES)


def is_plumbing(file: str) -> bool:
    """Whether the file belongs to the parts of runner that call the traced code."""
    return file.startswith(_PLUMBING)


def is_runners(file: str) -> bool:
    return file.startswith(f"{_PACKAGE}{os.sep}")


def _innermost_location(lines: Iterable[tuple[FrameType, int]]) -> str:
    """Returns " (FILE:LINE)" of the first frame that is traced code, or "" if there is none."""
    for frame, line in lines:
        file = frame.f_code.co_filename
        if frame.f_code.co_name == "record" and is_plumbing(file):  # it calls the traced code
            break
        if not (is_library(file) or is_plumbing(file)):
            return f" ({file}:{line})"
    return ""


def current_location() -> str:
    return _innermost_location(traceback.walk_stack(sys._getframe(1)))


def location_of(error: BaseException) -> str:
    return _innermost_location(reversed([*traceback.walk_tb(error.__traceback__)]))
