"""The action space. Every kind of action is stored as one flat row per env."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from runner.envs.leaves import Leaf, nester
from runner.envs.masks import flat_mask
from runner.envs.observations import SpaceError

MAX_CHOICES = 64  # an integer Box with more values in an element is rounded
# From here on a bound only stands for infinity, as the largest float32, int64 or int32 does.
_NO_BOUND, _NO_INTEGER_BOUND = 1e18, 2**31 - 1
_WIDE_RANGE = 100  # bounds that lie further apart are often a guess


@dataclass(frozen=True)
class Readout:
    """Says how an algorithm reads the network's outputs.

    odds           Logits, or each part's log standard deviation and then each part's mean. A mixed
                   action has the latter and then the logits. Checkpoints store this name.
    squashed       The same Gaussian, with tanh applied to its samples.
    deterministic  One output per continuous part, whose tanh is the action.
    values         One Q-value per choice, or the logits of `atoms` evenly spaced from `low` to
                   `high`. With `duelling` these are advantages, and the state value comes last.
    """

    kind: Literal["odds", "squashed", "deterministic", "values"] = "odds"
    duelling: bool = False
    atoms: int = 1
    low: float = 0
    high: float = 0


@dataclass(frozen=True)
class Actions:
    """An action space. A row holds the discrete parts, and then the continuous parts.

    `choices` and `firsts` have an entry for each discrete part, and `low` and `high` for each
    continuous part. A row is int64 if all its parts are discrete, and otherwise float32.
    """

    shape: tuple[int, ...] = ()  # of one action, or of the row if the action is nested
    choices: tuple[int, ...] = ()
    firsts: tuple[int, ...] = ()  # each part's first action, like Gymnasium's `start`
    masked: bool = False
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    declared_dtype: str | None = None  # of the env's own space, unless that is nested
    readout: Readout = field(default=Readout(), compare=False)
    leaves: tuple[Leaf, ...] = ()  # in the order of the env's space; by default, one for the row

    def __post_init__(self) -> None:
        if not self.leaves:
            dtype = self.declared_dtype or self.dtype.name
            whole = Leaf((), self.shape, "discrete" if self.choices else "continuous", 0, dtype)
            object.__setattr__(self, "leaves", (whole,))

    def __str__(self) -> str:
        kinds = [f"choices {[*self.choices]}"] if self.choices else []
        kinds += [f"{self.continuous_parts} continuous parts"] if self.continuous_parts else []
        names = f" in {', '.join(leaf.name for leaf in self.leaves)}" if self.nested else ""
        return " and ".join(kinds) + names + ", masked" * self.masked

    @property
    def parts(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def continuous_parts(self) -> int:
        return self.parts - len(self.choices)

    @property
    def nested(self) -> bool:
        """Whether the env's space is a Dict or a Tuple."""
        return bool(self.leaves[0].path)

    @property
    def outputs(self) -> int:
        """The number of network outputs, without the value."""
        discrete = (sum(self.choices) + self.readout.duelling) * self.readout.atoms
        return discrete + (1 if self.readout.kind == "deterministic" else 2) * self.continuous_parts

    @property
    def mask_size(self) -> int:
        return sum(self.choices) if self.masked else 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.continuous_parts else np.int64)

    @property
    def ordered(self) -> tuple[bool, ...]:
        """Flags the discrete parts whose choices are amounts."""
        discrete = (leaf for leaf in self.leaves if leaf.kind == "discrete")
        return tuple(leaf.ordered for leaf in discrete for _ in range(leaf.size))

    def controls_of(self, leaf: Leaf) -> slice:
        """Returns where a leaf that is not discrete lies in `low` and `high`."""
        start = leaf.start - len(self.choices)
        return slice(start, start + leaf.size)

    @cached_property
    def _rounded(self) -> NDArray[np.bool_]:
        rounded = np.zeros(self.parts, np.bool_)
        for leaf in self.leaves:
            rounded[leaf.parts] = leaf.kind == "rounded"
        return rounded[len(self.choices) :]

    @cached_property
    def bounded(self) -> NDArray[np.bool_]:
        """Flags the continuous parts that have a real bound on both sides."""
        limit = np.where(self._rounded, _NO_INTEGER_BOUND, _NO_BOUND)
        bounded: NDArray[np.bool_] = (np.abs(self.low) < limit) & (np.abs(self.high) < limit)
        return bounded

    @cached_property
    def _mapping(self) -> tuple[NDArray[np.float32], ...]:
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = np.array([self.low, self.high], np.float32)
            radius = np.where(self.bounded, (high - low) / 2, 1)
            origin = np.where(self._rounded, np.clip(np.float32(0), low, high), 0)
            return low, high, np.where(self.bounded, low + radius, origin), radius

    def inner_bounds(self) -> NDArray[np.float32]:
        """Returns low, high, centre and radius, `[4, part]`, rounded to lie inside the bounds."""
        low, high, centre, radius = self._mapping
        inner_low = np.where(low < np.array(self.low), np.nextafter(low, high), low)
        inner_high = np.where(high > np.array(self.high), np.nextafter(high, low), high)
        return np.array([inner_low, inner_high, centre, radius], np.float32)

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Converts actions `[env, part]` to the env's units: -1 and 1 become its bounds."""
        if not self.continuous_parts:
            return actions + np.array(self.firsts) if any(self.firsts) else actions
        low, high, centre, radius = self._mapping
        chosen, controls = actions[..., : len(self.choices)], actions[..., len(self.choices) :]
        inside: NDArray[np.float32] = np.fmin(np.fmax(centre + radius * controls, low), high)
        np.rint(inside, out=inside, where=self._rounded)
        if not self.choices:
            return inside
        return np.concatenate([chosen + np.array(self.firsts or 0, np.float32), inside], -1)

    def as_declared(self, actions: NDArray[Any]) -> Any:
        """Copies the result of `for_env` into the form that a vector env takes."""
        arrays = [self._declared(leaf, actions) for leaf in self.leaves]
        return nester(self.leaves)(iter(arrays).__next__) if self.nested else arrays[0]

    def each_as_declared(self, actions: NDArray[Any]) -> Any:
        """Copies the result of `for_env` into a sequence with one env's action in each entry."""
        arrays = [self._declared(leaf, actions) for leaf in self.leaves]
        if not self.nested:
            return arrays[0]
        nest = nester(self.leaves)
        return [nest(iter(values).__next__) for values in zip(*arrays, strict=True)]

    def _declared(self, leaf: Leaf, actions: NDArray[Any]) -> NDArray[Any]:
        values = actions[:, leaf.parts]
        if leaf.kind != "discrete":  # the env's bound may lie just inside its float32
            controls = self.controls_of(leaf)
            values = values.astype(np.float64).clip(self.low[controls], self.high[controls])
        return values.astype(leaf.dtype).reshape(len(actions), *leaf.shape)

    def notes(self) -> Iterator[str]:
        """Says where the policy treats the space in a way that the user may not expect."""
        for leaf in self.leaves:
            if leaf.kind == "discrete" or not leaf.size:
                continue
            at = self.controls_of(leaf)
            low, high, bounded = np.array(self.low[at]), np.array(self.high[at]), self.bounded[at]
            widths = np.where(bounded, high, 0) - np.where(bounded, low, 0)
            huge = ~bounded & np.isfinite(low) & np.isfinite(high)
            if leaf.kind == "rounded":
                yield (
                    f"{leaf.name} has more than {MAX_CHOICES} integers to choose from, so the "
                    "policy gives a continuous value, which is rounded. For one choice per "
                    "integer, declare a MultiDiscrete space"
                )
            if huge.any():
                i = huge.argmax()
                # An integer leaf's bounds are capped, so they may not be what the user wrote.
                bounds = f"the bounds {low[i]:g} to {high[i]:g}" * (leaf.kind == "continuous")
                yield (
                    f"{leaf.name} has {bounds or 'huge bounds'}, which count as unbounded: the "
                    "policy's outputs are not scaled to them"
                )
            if leaf.kind == "continuous" and widths.max() > _WIDE_RANGE:
                i = widths.argmax()
                yield (
                    f"{leaf.name} has the wide bounds {low[i]:g} to {high[i]:g}, and the policy "
                    "explores that whole range. Warning: if useful actions are much smaller, it "
                    "learns badly, so narrow the bounds of the env's action space to them"
                )

    def write_given_mask(self, mask: Any, out: NDArray[np.bool_]) -> None:
        """Takes what an env gave, which is None if its actions are not masked."""
        if (mask is not None) != self.masked:
            raise SpaceError("an action mask must come with every reset and step, or with none")
        if self.masked:
            self.write_mask(mask, out)

    def write_each_mask(self, masks: Sequence[Any], out: NDArray[np.bool_]) -> None:
        """Writes a list of what single envs gave into `out[env, mask_size]`."""
        if self.masked and all(type(m) is np.ndarray and m.shape == out.shape[1:] for m in masks):
            self.write_mask(np.array(masks), out)
        else:
            for mask, row in zip(masks, out, strict=True):
                self.write_given_mask(mask, row)

    def write_mask(self, mask: Any, out: NDArray[np.bool_]) -> None:
        """Checks a mask, in any form that `flat_mask` takes, and writes `out[..., mask_size]`."""
        flat = (
            isinstance(mask, np.ndarray) and mask.shape == out.shape and mask.dtype.kind in "biuf"
        )
        out[...] = mask if flat else flat_mask(mask, out.shape[:-1], self.leaves, self.choices)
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
