import math

import numpy as np
import pytest

from runner.self_play.ratings import performance_rating, score_interval


@pytest.mark.parametrize("score", [0.01, 0.5, 0.76, 0.999])
def test_the_rating_against_one_opponent_has_its_closed_form(score):
    rating = performance_rating(np.array([300.0, 900.0]), np.array([1000.0, 0.0]), 1000 * score)
    assert rating == pytest.approx(300 + 400 * math.log10(score / (1 - score)), abs=0.01)


def test_the_rating_recovers_the_strength_that_simulated_games_were_played_at():
    opponents, games = np.array([0.0, 200, 700]), np.array([20_000, 5_000, 40_000])
    wins = np.random.default_rng(0).binomial(games, 1 / (1 + 10 ** ((opponents - 450) / 400)))
    assert performance_rating(opponents, games, wins.sum()) == pytest.approx(450, abs=5)


@pytest.mark.parametrize(("chance", "games"), [(0.5, 40), (0.9, 200), (0.02, 200)])
def test_the_interval_covers_the_true_score_95_times_in_100(chance, games):
    covered = 0
    for wins in range(games + 1):
        low, high = score_interval(wins / games, games)
        probability = math.comb(games, wins) * chance**wins * (1 - chance) ** (games - wins)
        covered += probability * (low <= chance <= high)
    assert 0.93 < covered < 0.97
