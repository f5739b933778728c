"""Why some code cannot run on the engine, and where in the user's files that code is."""

import sys
import sysconfig
from pathlib import Path
from types import FrameType

import numpy as np
import torch

_PACKAGE = Path(__file__).parents[1]
_STANDARD = sysconfig.get_path("stdlib")
_INSTALLED = ("site-packages", "dist-packages")
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(np.__file__).parent), "<frozen")
_PLUMBING = (
    str(_PACKAGE / "engine"),
    str(_PACKAGE / "backends"),
    str(_PACKAGE / "devices" / "compute.py"),
)


class UnsupportedError(Exception):
    """A step cannot be fused. The message completes "the step runs in torch, because"."""


def is_library(file: str) -> bool:
    """Whether the file belongs to torch, numpy or Python itself."""
    if file.startswith(_STANDARD) and not any(name in file for name in _INSTALLED):
        return True
    return file.startswith(_LIBRARIES)


def is_plumbing(file: str) -> bool:
    """Whether the file belongs to the parts of runner that call the traced code."""
    return file.startswith(_PLUMBING)


def is_runners(file: str) -> bool:
    return file.startswith(str(_PACKAGE / "_")[:-1])


def place_of(frame: FrameType | None) -> str:
    """The innermost line of the traced code, as " (FILE:LINE)". Empty where there is none."""
    while frame and frame.f_code.co_name != "_run_recorded":
        file = frame.f_code.co_filename
        if not (is_library(file) or is_plumbing(file)):
            return f" ({file}:{frame.f_lineno})"
        frame = frame.f_back
    return ""


def current_place() -> str:
    return place_of(sys._getframe(1))


def place_of_error(error: BaseException) -> str:
    place, entry = "", error.__traceback__
    while entry:
        file = entry.tb_frame.f_code.co_filename
        if not (is_library(file) or is_plumbing(file)):
            place = f" ({file}:{entry.tb_lineno})"
        entry = entry.tb_next
    return place
