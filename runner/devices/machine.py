"""Lists the machine's accelerators, and says which of them work."""

import functools
import platform
from collections.abc import Callable
from dataclasses import dataclass

import torch

from runner.devices.compute import Compute
from runner.devices.probe import probe, probe_copies


@dataclass(frozen=True)
class Machine:
    system: str  # Linux, Darwin or Windows
    accelerators: tuple[str, ...]  # those that torch reports, as cuda:0 or mps
    # Returns why a device does not work, or None. It is lazy: a probe starts a GPU context.
    fault: Callable[[str], str | None]
    has_nccl: bool = False
    copy_fault: Callable[[str, str], str | None] = lambda first, second: None  # between two GPUs

    def working(self) -> list[str]:
        return [name for name in self.accelerators if self.fault(name) is None] + ["cpu"]


def this_machine() -> Machine:
    names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        names.append("mps")
    other = torch.accelerator.current_accelerator()  # such as xpu, or a plugin's
    if other is not None and other.type not in ("cuda", "mps"):
        count = torch.get_device_module(other.type).device_count()
        names += [f"{other.type}:{index}" for index in range(count)]
    return Machine(
        system=platform.system(),
        accelerators=tuple(names),
        fault=functools.cache(lambda name: probe(torch.device(name))),
        has_nccl=torch.distributed.is_available() and torch.distributed.is_nccl_available(),
        copy_fault=lambda *names: probe_copies(*map(torch.device, names)),
    )


def describe_devices(machine: Machine) -> dict[str, str]:
    found = {}
    for name in ("cpu", *machine.accelerators):
        if fault := machine.fault(name):
            found[name] = f"does not work: {fault}"
        else:
            found[name] = f"works ({Compute(torch.device(name)).model()})"
    for kind in ("cuda", "mps"):
        if not any(name.startswith(kind) for name in found):
            built = getattr(torch.backends, kind).is_built()
            why = "torch finds no device or driver" if built else "this torch is built without it"
            found[kind] = f"absent: {why}"
    return found
