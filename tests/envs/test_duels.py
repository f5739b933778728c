"""The rules of the games for two players."""

import numpy as np
import pytest

import runner


@pytest.mark.parametrize(
    ("name", "original"),
    [("tictactoe", "classic/tictactoe-v3"), ("connect4_duel", "classic/connect_four-v3")],
)
def test_a_board_game_has_pettingzoos_observations_masks_turns_and_rewards(name, original):
    pytest.importorskip("pygame")
    theirs = pytest.importorskip("pettingzoo", "1.28").make("aec", original)
    ours, random, results = runner.make_vec(name), np.random.default_rng(0), set()
    observations, info = ours.reset()
    for _ in range(60):
        theirs.reset()
        while not any(theirs.terminations.values()):
            mover = theirs.possible_agents.index(theirs.agent_selection)
            assert info["to_move"].tolist() == [mover == 0, mover == 1]
            for observation, agent in zip(observations, theirs.possible_agents, strict=True):
                np.testing.assert_array_equal(observation, theirs.observe(agent)["observation"])
            legal = theirs.last()[0]["action_mask"]
            np.testing.assert_array_equal(info["action_mask"][mover], legal)
            actions = random.integers(len(legal), size=2)  # the other player's is ignored
            actions[mover] = random.choice(np.flatnonzero(legal))
            theirs.step(actions[mover])
            observations, rewards, terminated, truncated, info = ours.step(actions)
            assert rewards.tolist() == [*theirs.rewards.values()]
            assert terminated.tolist() == [*theirs.terminations.values()]
            assert not truncated.any()
        assert ours.take_metrics() == {"won_by_first": rewards[0] == 1}
        results.add(rewards[0])
    assert results >= {-1, 1}


@pytest.mark.parametrize(("name", "moves"), [("tictactoe", 2), ("connect4_duel", 7)])
def test_an_illegal_move_loses(name, moves):
    envs = runner.make_vec(name)
    envs.reset()
    for move in range(moves):
        _, rewards, terminated, _, _ = envs.step([0, 0])
        assert terminated.all() == (move == moves - 1)
    assert rewards[(moves - 1) % 2] == -1 == -rewards[moves % 2]


def test_pong_for_two_is_pong_with_the_left_paddle_mirrored():
    duel = runner.make_vec("pong_duel", points=5, max_steps=300)
    alone = runner.make_vec("pong", points=5, max_steps=300, opponent_speed=0)
    duel.reset(), alone.reset()
    random, points = np.random.default_rng(0), 0
    for action in random.integers(3, size=1500):
        (right, left), rewards, *ends, _ = duel.step([action, 0])
        (expected,), (reward,), *same_ends, _ = alone.step([action])
        np.testing.assert_array_equal(right, expected)
        np.testing.assert_array_equal(
            left, right[[1, 0, 2, 3, 4, 5, 7, 6]] * [1, 1, -1, 1, -1, 1, 1, 1]
        )
        assert rewards.tolist() == [reward, -reward]
        np.testing.assert_array_equal(ends, np.repeat(same_ends, 2, 1))
        points += abs(reward)
    assert points > 20
