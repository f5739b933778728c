"""Elo ratings, and the confidence interval of a score. A win scores 1, and a draw 1/2."""

import math

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
_Z_95 = 1.959964


def expected_score(lead: Numbers) -> Numbers:
    """A player whose rating is 400 higher has odds of 10 to 1."""
    return 1 / (1 + 10.0 ** (-lead / 400))


def performance_rating(opponents: Numbers, games: Numbers, points: float) -> float:
    """Returns the likeliest rating: the one at which these games would give `points` on average."""
    low, high = opponents.min() - 4000, opponents.max() + 4000
    for _ in range(3):  # each round narrows the range to one cell of the grid
        grid = np.linspace(low, high, 129)
        cell = np.searchsorted(expected_score(grid[1:-1, None] - opponents) @ games, points)
        low, high = grid[cell : cell + 2]
    return float(low + high) / 2


def score_interval(score: float, games: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval. Draws lower the variance, so with them it is a little wide."""
    pull = _Z_95**2 / games
    margin = math.sqrt(pull * score * (1 - score) + pull**2 / 4)
    low, high = ((score + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1))
    return max(0.0, low), min(1.0, high)
