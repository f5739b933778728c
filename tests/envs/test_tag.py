import numpy as np
import pytest

import runner
from runner.envs.native import EnvConfig
from tests.envs.baselines import first_returns, threshold
from tests.envs.corners import corners, play_in_bounds

MOVES = np.array([(0, 0), (0, -1), (1, 0), (0, 1), (-1, 0)])


def scripted_returns(worlds, seed):
    """The first team steps toward the nearest opponent if it is it, and otherwise away from it.

    The second team moves at random.
    """
    random = np.random.default_rng(seed)

    def act(observations, _):
        own = np.rint(5 * observations[:, 2:4] + 5)
        opponents = own[:, None] + np.rint(10 * observations[:, 6:]).reshape(-1, 2, 2)
        places = (own[:, None] + MOVES).clip(0, 10)
        gaps = np.abs(places[:, :, None] - opponents[:, None]).sum(-1).min(-1)  # [agent, action]
        best = (observations[:, :1] * gaps + random.random(gaps.shape)).argmin(1)
        return np.where(np.arange(len(best)) % 4 < 2, best, random.integers(5, size=len(best)))

    return first_returns(runner.make_vec("tag", worlds, seed, threads=1), act)[::4]


def test_a_script_reaches_the_threshold_against_random_moves():
    assert threshold("tag") < scripted_returns(256, seed=0).mean() < 1


@pytest.mark.parametrize(("size", "team_size", "freeze"), [(4, 1, 1), (11, 2, 4), (7, 3, 2)])
def test_games_follow_the_plain_rules(size, team_size, freeze):
    env = runner.make_vec("tag", size=size, team_size=team_size, freeze=freeze, max_steps=300)
    observations, _ = env.reset()
    teams = np.repeat([0, 1], team_size)
    places = np.rint((observations[:, 2:4] + 1) * (size - 1) / 2)
    it, frozen, tags = teams[observations[:, 0].argmax()], freeze, 0
    for _ in range(300):
        for agent, observation in enumerate(observations):
            own, other = (places[teams == team] for team in (teams[agent], 1 - teams[agent]))
            rest = [*np.roll(own, -agent, 0)[1:], *np.roll(other, -agent, 0)] - places[agent]
            role = [1 if teams[agent] == it else -1, frozen / freeze]
            expected = [*role, *(2 * places[agent] / (size - 1) - 1), *rest.ravel() / (size - 1)]
            assert np.abs(observation - expected).max() < 1e-6
        actions = env.action_space.sample()
        moves = MOVES[actions] * ((teams != it) | (frozen == 0))[:, None]
        places = (places + moves).clip(0, size - 1)
        gap = np.abs(places[teams == 0, None] - places[teams == 1]).sum(-1).min()
        if frozen:
            frozen -= 1
        elif gap <= 1:
            it, frozen, tags = 1 - it, freeze, tags + 1
        observations, rewards, terminated, _, _ = env.step(actions)
        assert rewards == pytest.approx(np.where(teams == it, -0.01, 0.01))
        assert not terminated.any()
    assert env.take_metrics()["tags"] == tags > 1


def test_neither_team_has_an_advantage():
    assert EnvConfig("tag", 1, {"team_size": 3}).teams == (0, 0, 0, 1, 1, 1)
    envs = runner.make_vec("tag", 1024, threads=1)
    returns = first_returns(envs, lambda *_: envs.action_space.sample()).reshape(-1, 4)
    assert not returns.sum(1).any()
    assert abs(returns[:, 0].mean()) < 3 * returns[:, 0].std() / np.sqrt(1024)


def test_the_ends_of_the_parameters_ranges_work():
    for parameters in corners("tag", ["max_steps"]):
        play_in_bounds("tag", parameters, 20)
