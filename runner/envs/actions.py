"""The action space. Every kind of action is stored as one flat row per env."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from runner.envs.observations import SpaceError


@dataclass(frozen=True)
class Readout:
    """Says how an algorithm reads the network's outputs.

    odds      Logits, or each part's log standard deviation and then each part's mean. Checkpoints
              store this name.
    squashed  The same Gaussian, with tanh applied to its samples.
    values    One Q-value per choice, or the logits of `atoms` evenly spaced from `low` to `high`.
              With `duelling` these are advantages, and the state value comes last.
    """

    kind: Literal["odds", "squashed", "values"] = "odds"
    duelling: bool = False
    atoms: int = 1
    low: float = 0
    high: float = 0


@dataclass(frozen=True)
class Actions:
    """An action space, which is discrete if it has `choices`. Tuples have one entry per part."""

    shape: tuple[int, ...] = ()  # of one action
    choices: tuple[int, ...] = ()
    firsts: tuple[int, ...] = ()  # each part's first action, like Gymnasium's `start`
    masked: bool = False
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    declared_dtype: str | None = None  # of the env's own space
    readout: Readout = field(default=Readout(), compare=False)

    @property
    def parts(self) -> int:
        return math.prod(self.shape)

    @property
    def outputs(self) -> int:
        """The number of network outputs, without the value."""
        return (sum(self.choices) + self.readout.duelling) * self.readout.atoms or 2 * self.parts

    @property
    def mask_size(self) -> int:
        return sum(self.choices) if self.masked else 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64 if self.choices else np.float32)

    @cached_property
    def _mapping(self) -> tuple[NDArray[np.float32], ...]:
        low, high = np.array([self.low, self.high], np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            radius = (high - low) / 2
            bounded = np.isfinite(radius)
            return low, high, np.where(bounded, low + radius, 0), np.where(bounded, radius, 1)

    def inner_bounds(self) -> NDArray[np.float32]:
        """Returns low, high, centre and radius, `[4, part]`, rounded to lie inside the bounds."""
        low, high, centre, radius = self._mapping
        inner_low = np.where(low < np.array(self.low), np.nextafter(low, high), low)
        inner_high = np.where(high > np.array(self.high), np.nextafter(high, low), high)
        return np.array([inner_low, inner_high, centre, radius], np.float32)

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Converts actions `[env, part]` to the env's units: -1 and 1 become its bounds."""
        if self.choices:
            return actions + np.array(self.firsts) if any(self.firsts) else actions
        low, high, centre, radius = self._mapping
        inside: NDArray[np.float32] = np.fmin(np.fmax(centre + radius * actions, low), high)
        return inside

    def as_declared(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Copies the result of `for_env` into the shape and dtype of the env's own space."""
        declared = actions.astype(self.declared_dtype or self.dtype)
        if not self.choices:  # a bound in float64 may lie just inside its float32
            declared.clip(self.low, self.high, declared)
        return declared.reshape(-1, *self.shape)

    def write_mask(self, mask: Any, out: NDArray[np.bool_]) -> None:
        """Checks a mask, or a tuple of one per part, and copies it to `out[..., mask_size]`."""
        try:
            legal = np.concatenate(mask, -1) if isinstance(mask, tuple) else np.asarray(mask)
        except ValueError:
            legal = np.asarray(None)
        if legal.shape != out.shape or legal.dtype.kind not in "biuf":
            raise SpaceError(
                f"the action mask must be flags of shape {[*out.shape]}, not {[*legal.shape]}"
            )
        out[...] = legal
        any_legal = np.logical_or.reduceat(out, np.cumsum([0, *self.choices[:-1]]), -1)
        if not any_legal.all():
            part = f" in part {np.argwhere(~any_legal)[0, -1]}" if self.parts > 1 else ""
            raise SpaceError(
                f"the action mask has no legal action{part}. Keep one legal, such as a move that "
                "does nothing, or end the episode"
            )


def mask_in(observation: Any, info: Mapping[str, Any]) -> Any:
    """Returns the action mask of a Gymnasium or PettingZoo env, or None."""
    if isinstance(observation, dict) and "action_mask" in observation:
        return observation["action_mask"]
    return info.get("action_mask")
