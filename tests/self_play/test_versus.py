from contextlib import closing

import numpy as np
import pytest

import runner
from runner.config.compose import compose_tree
from runner.config.schema import EnvOnly, check_tree
from runner.envs.random_play import Step
from runner.envs.totals import means
from runner.errors import EnvError, InputError
from runner.extension import native
from runner.self_play.players import RandomPlayer
from runner.self_play.versus import Lineup, Versus
from tests.self_play.games import Nim, Script


def source_of(*words):
    tree = {"env": compose_tree([*words, "recipe=none"])["env"]}
    return check_tree(tree, EnvOnly, pytest.fail).config.env


def script(kind, max_steps=99):
    if kind == "pettingzoo":
        words = "env.id=tests.self_play.games:ZooScript", f"env.kwargs.max_steps={max_steps}"
        return source_of("env=pettingzoo", *words, "env.workers=0")
    words = f"env.max_steps={max_steps}", f"env.compile={kind == 'compiled'}"
    return source_of("env=python", "env.id=tests.self_play.games:Script", *words)


def versus(source, worlds, player=None, **keywords):
    lineup = Lineup.of(player or RandomPlayer(source.spaces.actions), worlds)
    return closing(Versus(source.make(worlds, 0, 0, native.Pool(1)), source, lineup, **keywords))


def transitions(envs, steps):
    """For each row: the move at which it acted, its reward, how it ended, and the final move."""
    last, rows = Step.zeros(envs), [[] for _ in range(envs.count)]
    envs.observe(last.observations)
    for _ in range(steps):
        assert last.observations[:, 0].tolist() == [0, 1, 2]
        before = last.observations[:, 1].tolist()
        envs.step(np.zeros((envs.count, 1), np.int64), *vars(last).values())
        for row, own in enumerate(rows):
            end = "terminated" * int(last.terminated[row]) + "truncated" * int(last.truncated[row])
            final = [end, last.final_observations[row, 1]] if end else []
            own.append((before[row], last.rewards[row], *final))
    return rows


@pytest.mark.parametrize("kind", ["pettingzoo", "plain", "compiled"])
def test_a_transition_sums_the_rewards_from_one_move_to_the_players_next(kind):
    with versus(script(kind), 3) as envs:
        first, second, third = transitions(envs, 6)
        totals = envs.take_totals()
    assert first == [(0, 1 + 2 + 4 + 8), (4, 16 + 32, "terminated", 6)] * 3
    # Rewards from before a player's first move go to that move, so that none is lost.
    assert second == [(1, 2 * (1 + 2)), (2, 2 * (4 + 8 + 16)), (5, 2 * 32, "terminated", 6)] * 2
    assert third == [(3, 3 * 63, "terminated", 6)] * 6
    assert (totals["episodes"], totals["length"]) == (11, 18)
    assert totals["return"] == 63 * (3 * 1 + 2 * 2 + 6 * 3)


@pytest.mark.parametrize("kind", ["pettingzoo", "plain"])
def test_a_time_limit_in_an_opponents_turn_truncates_with_the_learners_own_view(kind):
    with versus(script(kind, max_steps=4), 3) as envs:
        first, second, third = transitions(envs, 2)
    assert first == [(0, 15, "truncated", 4)] * 2
    assert second == [(1, 6), (2, 24, "truncated", 4)]
    assert third == [(3, 45, "truncated", 4)] * 2


def test_a_player_who_never_gets_a_turn_is_an_error_and_no_hang():
    with (
        versus(script("pettingzoo", max_steps=2), 3) as envs,
        pytest.raises(EnvError, match="player 2 has had no turn in 1,000 games"),
    ):
        transitions(envs, 1)


def test_each_team_wins_against_those_with_a_lower_return():
    with versus(script("plain"), 3) as envs:
        totals = envs.count_first_episodes(3)
        transitions(envs, 3)
        assert envs.first_games.tolist() == [
            [63, 2, 0, 0, 1],
            [126, 3, 0.5, 0, 0.5],
            [189, 1, 1, 0, 0],
        ]
        assert means(totals()) == {"wins": 0.5, "draws": 0, "losses": 0.5}


def test_games_open_with_every_number_of_random_moves_up_to_the_limit():
    with versus(source_of("env=tictactoe"), 400, opening=4) as envs:
        envs.observe(boards := np.zeros((400, 18), np.uint8))
    assert set(boards[0::2].sum(1)) == {0, 2, 4}
    assert set(boards[1::2].sum(1)) == {1, 3, 5}


def test_in_a_simultaneous_game_the_opponent_steers_the_other_side():
    class Up:
        state_size = 0

        def act(self, observations, masks, states, key):
            return np.ones((len(observations), 1), np.int64)

    with versus(source_of("env=pong_duel"), 2, Up()) as envs:
        last = Step.zeros(envs)
        envs.step(np.array([[2], [0]]), *vars(last).values())
    np.testing.assert_allclose(last.observations[:, :2] * 120, [[8, -8], [0, -8]], rtol=1e-6)


def test_a_skipped_world_stays_as_it_is_and_the_others_step_as_usual():
    source, skipped = source_of("env=connect4_duel"), np.random.default_rng(0).random(700) < 0.3
    results = []
    for flags in (None, skipped):
        envs = source.make(700, 0, 0, native.Pool(2))
        last = Step.zeros(envs)
        envs.step(np.arange(1400)[:, None] % 7, *vars(last).values(), skipped=flags)
        envs.to_move(movers := np.zeros(700, np.int64))
        results.append(last.observations.reshape(700, -1))
    np.testing.assert_array_equal(results[1], results[0] * ~skipped[:, None])
    np.testing.assert_array_equal(movers, ~skipped)


def test_a_vector_env_says_who_moves():
    envs = runner.make_vec(Nim, 2, compile=False)
    assert envs.reset()[1]["to_move"].tolist() == [True, False] * 2
    assert envs.step([0] * 4)[-1]["to_move"].tolist() == [False, True] * 2


def test_a_turn_based_class_must_say_who_moves_and_name_a_real_agent():
    with pytest.raises(InputError, match="needs `to_move`"):
        runner.make_vec(type("Mute", (Script,), {"to_move": None}), compile=False)
    lost = type("Lost", (Script,), {"order": np.full(6, 3)})
    with pytest.raises(InputError, match="to_move of Lost is 3, but must be an agent from 0 to 2"):
        runner.make_vec(lost, compile=False).reset()
