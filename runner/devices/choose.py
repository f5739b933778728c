"""From the names in the config to devices, as a pure function of the machine's facts."""

import re
from dataclasses import dataclass

from runner.devices.machine import Machine
from runner.devices.ranks import ALONE, Ranks
from runner.errors import InputError, unknown

_NAMES = ("auto", "cpu", "gpu", "cuda", "cuda:N", "mps")
_GPU_KINDS = ("cuda", "mps")  # in the order in which `auto` tries them


@dataclass(frozen=True)
class DeviceConfig:
    name: str


@dataclass(frozen=True)
class Placement:
    learner: str
    actor: str
    collective: str  # what this rank would reduce gradients over: nccl or gloo
    notices: tuple[str, ...] = ()


def kind(name: str) -> str:
    return name.partition(":")[0]


def choose(machine: Machine, device: str, inference_device: str, ranks: Ranks = ALONE) -> Placement:
    chooser = _Chooser(machine, ranks)
    learner = chooser.learner(device)
    actor = chooser.actor(inference_device, learner)
    collective = chooser.collective(device, learner)
    return Placement(learner, actor, collective, tuple(dict.fromkeys(chooser.notices)))


def candidates(machine: Machine, inference_device: str, ranks: Ranks = ALONE) -> list[Placement]:
    """What `device=fastest` times: each kind of device that works, and the CPU as its actor."""
    chooser, found = _Chooser(machine, ranks), {}
    kinds = dict.fromkeys(map(kind, machine.accelerators))
    learners = [*filter(None, (chooser.first_working(k) for k in kinds)), "cpu"]
    for learner in learners:
        for name in (inference_device, "cpu")[: 1 + (inference_device == "auto")]:
            found[learner, chooser.actor(name, learner)] = chooser.collective("auto", learner)
    notices = tuple(dict.fromkeys(chooser.notices))
    return [Placement(*pair, collective, notices) for pair, collective in found.items()]


class _Chooser:
    def __init__(self, machine: Machine, ranks: Ranks) -> None:
        self._machine = machine
        self._ranks = ranks
        self.notices: list[str] = []

    def learner(self, name: str) -> str:
        if name == "auto":
            return self.first_working(*_GPU_KINDS) or "cpu"
        return self._named("device", name, (*_NAMES, "fastest"))

    def actor(self, name: str, learner: str) -> str:
        if name in ("auto", "gpu") and kind(learner) == "cuda":
            # With several ranks, the other GPUs are theirs.
            spare = self.first_working("cuda", but=learner) if self._ranks.count == 1 else None
            return spare or learner
        if name == "auto":
            # Each step would wait for MPS longer than the CPU takes to do it all.
            return "cpu" if learner == "mps" else learner
        return self._named("inference_device", name, _NAMES)

    def collective(self, device: str, learner: str) -> str:
        machine, ranks = self._machine, self._ranks
        if kind(learner) != "cuda" or machine.system != "Linux" or not machine.has_nccl:
            return "gloo"
        if ranks.local_count > 1 and (":" in device or ranks.local_count > len(self._own("cuda"))):
            self.notices.append("ranks share a GPU, which NCCL refuses: they reduce over gloo")
            return "gloo"
        return "nccl"

    def first_working(self, *kinds: str, but: str | None = None) -> str | None:
        for wanted in kinds:
            own = [name for name in self._own(wanted) if name != but]
            # One of several ranks may not move on to a GPU that is another's.
            for name in own[:1] if self._ranks.local_count > 1 else own:
                if (fault := self._machine.fault(name)) is None:
                    return name
                self.notices.append(f"{name} is passed over, because it does not work: {fault}")
        return None

    def _own(self, wanted: str) -> list[str]:
        """The devices of a kind, from the one that falls to this rank."""
        names = [name for name in self._machine.accelerators if kind(name) == wanted]
        first = self._ranks.local_index % max(len(names), 1)
        return names[first:] + names[:first]

    def _named(self, key: str, name: str, known: tuple[str, ...]) -> str:
        machine = self._machine
        others = [other for other in machine.accelerators if kind(other) not in _GPU_KINDS]
        parts = re.fullmatch(r"([a-z]+)(?::([0-9]+))?", name)
        if name == "gpu":
            found, fault = self.first_working(*_GPU_KINDS), "no GPU works"
        elif not parts or parts[1] not in ("cpu", *_GPU_KINDS, *map(kind, others)):
            raise unknown(key, name, [*known, *others])
        elif parts[1] == "cpu":
            found, fault = ("cpu" if int(parts[2] or 0) == 0 else None), "there is one CPU device"
        else:
            index = parts[2] and int(parts[2])
            matching = [
                n for n in self._own(parts[1]) if index in (None, int(n.partition(":")[2] or 0))
            ]
            problem = machine.fault(matching[0]) if matching else "torch does not find it"
            found, fault = None if problem else matching[0], problem or ""
        if found is None:
            working = ", ".join(machine.working())
            raise InputError(f"{key}={name} does not work here ({fault}). These do: {working}.")
        return found
