"""A class that the config names, with its own config."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from torch import nn  # noqa: F401

    from runner.policies.scaling import ScalingConfig

Built = TypeVar("Built", covariant=True)


@dataclass(frozen=True)
class Component(Generic[Built]):
    target: type[Built]  # the class that the group's `_target_` names
    config: Any  # the group's other keys, as that class's `Config`

    def build(self, *arguments: object) -> Built:
        constructor: Any = self.target
        built: Built = constructor(self.config, *arguments)
        return built


@dataclass(frozen=True)
class PolicyComponent(Component["nn.Module"]):
    scaling: "ScalingConfig"  # policy.scaling
