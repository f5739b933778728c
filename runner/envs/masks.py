"""Flattens an action mask, in any of the forms that envs give, to one flag for each choice."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.envs.leaves import Leaf, branches
from runner.envs.observations import SpaceError


def flat_mask(
    mask: Any,
    batch: tuple[int, ...],
    leaves: Sequence[Leaf],
    choices: Sequence[int],
    depth: int = 0,
) -> NDArray[Any]:
    """Returns `[*batch, choice]` for these leaves. `choices` is that of the whole action.

    In a batch, a list or an array has one entry per env, and a tuple or a dict has one per part.
    """
    counts = [n for leaf in leaves if leaf.kind == "discrete" for n in choices[leaf.parts]]
    if mask is None and depth:
        return np.ones((*batch, sum(counts)), np.bool_)
    if batch and _is_list(mask) and len(mask) == batch[0]:
        return np.stack([flat_mask(one, (), leaves, choices, depth) for one in mask])
    if depth < len(leaves[0].path):
        groups = branches(leaves, depth)
        if (entries := _entries(mask, [*groups])) is not None:
            pairs = zip(entries, groups.values(), strict=True)
            return np.concatenate(
                [flat_mask(m, batch, g, choices, depth + 1) for m, g in pairs], -1
            )
    try:
        return _flags(mask, batch, counts)
    except ValueError:
        of = "".join(f"[{key!r}]" for key in leaves[0].path[:depth])
        per_part = f", or a row for each part, of lengths {counts}" if counts[1:] else ""
        raise SpaceError(
            f"the action mask{of} must be flags of shape {[*batch, sum(counts)]}{per_part}, "
            f"not {_described(mask)}"
        ) from None


def rows_of_mask(mask: Any, envs: NDArray[np.intp]) -> Any:
    """Selects some envs from a batch of masks."""
    if isinstance(mask, Mapping):
        return {key: rows_of_mask(entry, envs) for key, entry in mask.items()}
    if isinstance(mask, tuple):
        return tuple(rows_of_mask(entry, envs) for entry in mask)
    if isinstance(mask, list):
        return [mask[env] for env in envs]
    return None if mask is None else np.asarray(mask)[envs]


def _is_list(mask: Any) -> bool:
    if isinstance(mask, np.ndarray):
        return mask.dtype == object and mask.ndim > 0
    return isinstance(mask, list)


def _has_rows(mask: Any) -> bool:
    return (isinstance(mask, tuple) or _is_list(mask)) and not all(map(np.isscalar, mask[:1]))


def _entries(mask: Any, keys: list[Any]) -> list[Any] | None:
    """Returns a mask for each key, if the mask is nested as the action is."""
    if isinstance(mask, Mapping):
        # The info of a vector env has `_KEY` beside each key.
        if unknown := mask.keys() - {*keys, *(f"_{key}" for key in keys)}:
            raise SpaceError(f"the action mask has the key {unknown.pop()!r}, not one of {keys}")
        return [mask.get(key) for key in keys]
    return [*mask] if _has_rows(mask) and len(mask) == len(keys) else None


def _flags(mask: Any, batch: tuple[int, ...], counts: list[int] | None) -> NDArray[Any]:
    """Raises ValueError unless the mask's rows fit `counts`, the choices of each part."""
    if _has_rows(mask):
        each = [[n] for n in counts] if counts and len(mask) == len(counts) else [None] * len(mask)
        flags = np.concatenate([_flags(m, batch, n) for m, n in zip(mask, each, strict=True)], -1)
    else:
        flags = np.asarray(mask.tolist() if _is_list(mask) and hasattr(mask, "tolist") else mask)
    sides = [side for side in flags.shape[len(batch) :] if side != 1]
    if flags.dtype.kind not in "biuf" or flags.shape[: len(batch)] != batch:
        raise ValueError
    if counts and sides[1:] and {*counts} != {sides[-1]}:
        raise ValueError
    return flags.reshape(*batch, -1 if counts is None else sum(counts))


def _described(mask: Any) -> str:
    if (isinstance(mask, tuple) or _is_list(mask)) and not all(map(np.isscalar, mask)):
        return f"rows of {', '.join(map(_described, mask[:8]))}{', ...' * (len(mask) > 8)}"
    array = np.asarray(mask)
    return str([*array.shape]) if array.dtype.kind in "biuf" else f"a {type(mask).__name__}"
