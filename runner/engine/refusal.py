"""Whose code a line is, so that a refusal can say why and where in the user's files."""

import sys
import sysconfig
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FrameType

import torch

_PACKAGE = Path(__file__).parents[1]
_STANDARD = sysconfig.get_path("stdlib")
_INSTALLED = ("site-packages", "dist-packages")
_LIBRARIES = (
    "<frozen",
    *(
        folder
        for spec in map(find_spec, ("torch", "numpy", "omegaconf"))
        if spec
        for folder in spec.submodule_search_locations or ()
    ),
)
_PLUMBING = (
    str(_PACKAGE / "engine"),
    str(_PACKAGE / "backends"),
    str(_PACKAGE / "devices" / "compute.py"),
)


class UnsupportedError(Exception):
    """A step cannot be fused. The message completes "the step runs in torch, because"."""


def unrecorded() -> AbstractContextManager[object]:
    """Within this, recorded code may make a tensor that outlives the record."""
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
