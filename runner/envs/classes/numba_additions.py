"""Adds to Numba a few everyday calls that it lacks. Importing this module registers them."""

from typing import Any

import numpy as np
from numba import extending, types


def _float_of_bool(value: Any) -> Any:
    """Many envs write a reward as `float(flag)`."""
    return (lambda value: 1.0 if value else 0.0) if isinstance(value, types.Boolean) else None


def _clip_of_number(value: Any, low: Any, high: Any) -> Any:
    """Numba's `np.clip` takes only arrays."""
    is_numbers = all(isinstance(each, types.Number) for each in (value, low, high))
    return (lambda value, low, high: min(max(value, low), high)) if is_numbers else None


def _any(values: Any) -> Any:
    def loop(values: Any) -> bool:
        for value in values:  # noqa: SIM110 - this is `any`
            if value:
                return True
        return False

    return loop


def _all(values: Any) -> Any:
    return lambda values: not any([not value for value in values])  # noqa: C419


extending.overload(any, strict=False)(_any)
extending.overload(all, strict=False)(_all)
extending.overload(np.clip, strict=False)(_clip_of_number)
extending.overload(float, strict=False)(_float_of_bool)
