"""A class that the config names, with its keys. The schema imports this, so it needs no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from torch import nn  # noqa: F401

    from runner.policies.scaling import ScalingConfig

Built = TypeVar("Built", covariant=True)


@dataclass(frozen=True)
class Part(Generic[Built]):
    """The class that a group's `_target_` names, and the group's other keys as its `Config`."""

    target: type[Built]
    config: Any

    def build(self, *arguments: object) -> Built:
        constructor: Any = self.target
        built: Built = constructor(self.config, *arguments)
        return built


@dataclass(frozen=True)
class PolicyPart(Part["nn.Module"]):
    scaling: "ScalingConfig"  # in the config, it stands beside the network's keys
