"""From a device's name in the config to a device that works."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch

from runner.devices.probe import probe
from runner.errors import InputError, unknown


@dataclass(frozen=True)
class DeviceConfig:
    name: str


def _accelerators() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return gpus + ["mps"] * torch.backends.mps.is_available()


def choose_device(name: str, notice: Callable[[str], None]) -> torch.device:
    if not re.fullmatch(r"auto|cpu|gpu|mps|cuda(:\d+)?", name):
        raise unknown("device", name, ["auto", "cpu", "gpu", "mps", "cuda", "cuda:N"])
    if name == "cpu":
        return torch.device("cpu")
    present = _accelerators()
    for candidate in present:
        if name in ("auto", "gpu", candidate, candidate.partition(":")[0]):
            if (fault := probe(torch.device(candidate))) is None:
                return torch.device(candidate)
            notice(f"{candidate} does not work ({fault})")
    if name == "auto":
        return torch.device("cpu")
    working = [other for other in present if probe(torch.device(other)) is None]
    raise InputError(f"device={name} does not work here. These do: {', '.join([*working, 'cpu'])}.")
