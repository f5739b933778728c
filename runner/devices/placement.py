"""Maps the config's device names to real devices. It is a pure function of a `Machine`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from runner.devices.machine import Machine
from runner.devices.ranks import ALONE, Ranks
from runner.errors import InputError, unknown

_NAMES = ("auto", "cpu", "gpu", "cuda", "cuda:N", "mps")
GPU_KINDS = ("cuda", "mps")  # in the order in which `auto` tries them


@dataclass(frozen=True)
class DeviceConfig:
    name: str


@dataclass(frozen=True)
class Placement:
    learner: str
    actor: str
    collective: str  # this rank's choice for reducing gradients: nccl or gloo
    notices: tuple[str, ...] = ()


def kind(name: str) -> str:
    return name.partition(":")[0]


def choose(
    machine: Machine,
    device: str,
    inference_device: str,
    ranks: Ranks = ALONE,
    suited: Sequence[str] | None = None,
) -> Placement:
    """`suited` has the kinds of GPU that `auto` may try, and is all of them by default."""
    placer = _Placer(machine, ranks)
    learner = placer.learner(device, GPU_KINDS if suited is None else suited)
    actor = placer.actor(inference_device, learner)
    collective = placer.collective(device, learner)
    return Placement(learner, actor, collective, tuple(dict.fromkeys(placer.notices)))


def candidates(machine: Machine, inference_device: str, ranks: Ranks = ALONE) -> list[Placement]:
    """Returns the placements that `device=fastest` times."""
    placer, found = _Placer(machine, ranks), {}
    kinds = dict.fromkeys(map(kind, machine.accelerators))
    learners = [*filter(None, (placer.first_working(k) for k in kinds)), "cpu"]
    for learner in learners:
        for name in ("auto", "cpu") if inference_device == "auto" else (inference_device,):
            found[learner, placer.actor(name, learner)] = placer.collective("auto", learner)
    notices = tuple(dict.fromkeys(placer.notices))
    return [Placement(*pair, collective, notices) for pair, collective in found.items()]


class _Placer:
    def __init__(self, machine: Machine, ranks: Ranks) -> None:
        self._machine, self._ranks = machine, ranks
        self.notices: list[str] = []

    def learner(self, name: str, suited: Sequence[str]) -> str:
        if name == "auto":
            return self.first_working(*suited) or "cpu"
        return self._resolve("device", name, (*_NAMES, "fastest"))

    def actor(self, name: str, learner: str) -> str:
        if name in ("auto", "gpu") and kind(learner) == "cuda":
            # With several ranks, the other GPUs belong to the other ranks.
            spare = self._ranks.count == 1 and self.first_working("cuda", excluding=learner)
            if spare and (fault := self._machine.copy_fault(learner, spare)):
                self.notices.append(f"the actor does not use {spare}, because {fault}")
                return learner
            return spare or learner
        if name == "auto":
            # Waiting for MPS at each env step takes longer than acting on the CPU.
            return "cpu" if learner == "mps" else learner
        actor = self._resolve("inference_device", name, _NAMES)
        between_gpus = actor != learner and "cpu" not in (actor, learner)
        if between_gpus and (fault := self._machine.copy_fault(learner, actor)):
            raise InputError(
                f"inference_device={name} does not work: {fault}. Use {learner} or cpu."
            )
        return actor

    def collective(self, device: str, learner: str) -> str:
        machine, ranks = self._machine, self._ranks
        if kind(learner) != "cuda" or machine.system != "Linux" or not machine.has_nccl:
            return "gloo"
        too_few = ranks.local_count > len(self._of_kind("cuda"))
        if ranks.local_count > 1 and (":" in device or too_few):
            self.notices.append("ranks share a GPU, which NCCL refuses: they reduce over gloo")
            return "gloo"
        return "nccl"

    def first_working(self, *kinds: str, excluding: str | None = None) -> str | None:
        for wanted in kinds:
            own = [name for name in self._of_kind(wanted) if name != excluding]
            # A rank must not fall back to another rank's GPU.
            for name in own[:1] if self._ranks.local_count > 1 else own:
                if (fault := self._machine.fault(name)) is None:
                    return name
                self.notices.append(f"{name} is skipped, because it does not work: {fault}")
        return None

    def _of_kind(self, wanted: str) -> list[str]:
        """Returns the devices of one kind, starting with this rank's own."""
        names = [name for name in self._machine.accelerators if kind(name) == wanted]
        first = self._ranks.local_index % max(len(names), 1)
        return names[first:] + names[:first]

    def _resolve(self, key: str, name: str, known: tuple[str, ...]) -> str:
        machine = self._machine
        others = [other for other in machine.accelerators if kind(other) not in GPU_KINDS]
        parts = re.fullmatch(r"([a-z]+)(?::([0-9]+))?", name)
        if name == "gpu":
            found, fault = self.first_working(*GPU_KINDS), "no GPU works"
        elif not parts or parts[1] not in ("cpu", *GPU_KINDS, *map(kind, others)):
            raise unknown(key, name, [*known, *others])
        elif parts[1] == "cpu":
            found, fault = ("cpu" if int(parts[2] or 0) == 0 else None), "there is one CPU device"
        else:
            index = parts[2] and int(parts[2])
            names = self._of_kind(parts[1])
            matching = [n for n in names if index in (None, int(n.partition(":")[2] or 0))]
            problem = machine.fault(matching[0]) if matching else "torch does not find it"
            found, fault = None if problem else matching[0], problem or ""
        if found is None:
            working = ", ".join(machine.working())
            raise InputError(f"{key}={name} does not work here ({fault}). These do: {working}.")
        return found
