"""The `rng` of a `runner.Env`. It is compiled as the env is, and also runs as it stands.

Each world has its own stream of Philox blocks, the same as in native/core/random.hpp. The
arithmetic gives equal results on Python's integers and on wrapping 64-bit ones. Numba chooses
between a number and an array only by `isinstance`, and not by `size is None`.
"""

import math
from typing import Any

import numpy as np

_LOW = 0xFFFFFFFF
_POISSON_PIECE = 30.0  # exp(-30) is still far from underflow


class Generator:
    """Its methods have the names and arguments of those of `numpy.random.Generator`."""

    seed: int
    index: int
    draws: int

    def _fraction(self) -> float:
        """Returns 53 bits of the next Philox4x32-10 block, as a float in [0, 1)."""
        key0, key1 = self.seed & _LOW, self.seed >> 32 & _LOW
        a, b, c, d = self.draws & _LOW, self.draws >> 32, self.index, 0
        self.draws += 1
        for _ in range(10):
            first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
            a, b = (second >> 32 & _LOW) ^ b ^ key0, second & _LOW
            c, d = (first >> 32 & _LOW) ^ d ^ key1, first & _LOW
            key0, key1 = (key0 + 0x9E3779B9) & _LOW, (key1 + 0xBB67AE85) & _LOW
        return (a << 21 | b >> 11) * 2.0**-53

    def random(self, size: Any = None) -> Any:
        if not isinstance(size, (int, np.int64, tuple)):
            return self._fraction()
        values = np.empty(size)
        for i in range(values.size):
            values.flat[i] = self._fraction()
        return values

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + (high - low) * self._one_each(low + high, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        radius = np.sqrt(-2 * np.log(1 - self._one_each(loc + scale, size)))  # Box and Muller
        return loc + scale * radius * np.cos(2 * math.pi * self._one_each(loc + scale, size))

    def standard_normal(self, size: Any = None) -> Any:
        return self.normal(0.0, 1.0, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return -scale * np.log(1 - self._one_each(scale, size))

    def _one_each(self, like: Any, size: Any) -> Any:
        """Without a size, array arguments get one draw for each element, as in numpy."""
        if not isinstance(size, (int, np.int64, tuple)):
            return self.random(getattr(like, "shape", None))
        return self.random(size)

    def integers(self, low: int, high: Any = None, size: Any = None) -> Any:
        if high is None:
            first, count = 0, int(low)
        else:
            first, count = int(low), int(high) - int(low)
        if count <= 0:
            raise ValueError("rng.integers needs a high that is above its low")
        if not isinstance(size, (int, np.int64, tuple)):
            return first + int(self._fraction() * count)
        return first + (self.random(size) * count).astype(np.int64)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        if not isinstance(size, (int, np.int64, tuple)):
            return self._counts(lam, getattr(lam, "shape", None))
        return self._counts(lam, size)

    def _counts(self, lam: Any, size: Any) -> Any:
        if not isinstance(size, (int, np.int64, tuple)):
            return self._poisson(lam)
        means, counts = np.zeros(size) + lam, np.empty(size, np.int64)
        for i in range(counts.size):
            counts.flat[i] = self._poisson(means.flat[i])
        return counts

    def _poisson(self, lam: float) -> int:
        """Inverts the distribution, in pieces, since a sum of Poisson counts is Poisson."""
        if not 0 <= lam <= 1e9:
            raise ValueError("rng.poisson needs a lam from 0 to 1e9")
        total, left = 0, float(lam)
        while left > 0:
            mean, count = min(left, _POISSON_PIECE), 0
            probability = math.exp(-mean)
            above = self._fraction() - probability
            while above >= 0 and probability > 0:
                count += 1
                probability *= mean / count
                above -= probability
            total, left = total + count, left - mean
        return total

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """Chooses among the elements of `a`, or the integers below it. `size` is one number."""
        if isinstance(a, (int, np.int64)):
            return self._indices(int(a), size, replace, p)
        return a[self._indices(len(a), size, replace, p)]

    def _indices(self, count: int, size: Any, replace: bool, p: Any) -> Any:
        if not isinstance(size, (int, np.int64, tuple)):
            return self._index(count, p)
        return self._sample(count, size, replace, p)

    def _sample(self, count: int, size: Any, replace: bool, p: Any) -> Any:
        if not replace and (size > count or p is not None):
            raise ValueError("with replace=False, rng.choice takes no p, and no size above len(a)")
        indices = np.empty(size, np.int64) if replace else self._order(count)[:size]
        for i in range(size if replace else 0):
            indices[i] = self._index(count, p)
        return indices

    def _index(self, count: int, p: Any) -> int:
        if p is None:
            return int(self.integers(count))
        total = 0.0
        for probability in p:
            total += probability
        if len(p) != count or not abs(total - 1) < 1e-5:
            raise ValueError("rng.choice needs one probability for each choice, with a sum of 1")
        above, index = self._fraction() * total - p[0], 0
        while above >= 0 and index < count - 1:
            index += 1
            above -= p[index]
        return index

    def permutation(self, x: Any) -> Any:
        if isinstance(x, (int, np.int64)):
            return self._order(int(x))
        return x[self._order(len(x))]

    def _order(self, count: int) -> Any:
        order = np.arange(count)
        for i in range(count - 1, 0, -1):
            j = self.integers(i + 1)
            order[i], order[j] = order[j], order[i]
        return order

    def shuffle(self, x: Any) -> None:
        x[:] = self.permutation(x)
