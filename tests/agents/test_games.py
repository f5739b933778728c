"""Tournaments, and games against a person."""

import io
import re

import pytest

import runner
from runner.cli.main import main
from runner.errors import InputError
from tests.self_play.games import Nim


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    def train(name, *words):
        folder = f"hydra.run.dir={tmp_path_factory.mktemp('runs') / name}"
        quiet = "threads=1", "log.console=quiet", "log.curve=false", "eval.episodes=0"
        words += ("eval.greedy=false", "opponents.opening=0")
        return str(runner.train("env=tictactoe", folder, *quiet, *words).run_dir)

    untrained = train("seed=1", "total_steps=1", "algo.learning_rate=0", "policy=mingru")
    return untrained, train("strong", "total_steps=400_000", "policy.hidden_size=64")


def test_a_tournament_ranks_the_agents_and_swaps_their_sides(runs):
    untrained, strong = runs
    standings = runner.tournament(["random", untrained, strong], games=2000)
    first, *rest = standings.totals
    assert (first.agent, first.games) == (strong, 4000)
    assert first.interval[0] > 0.8
    (even,) = (m for m in standings.matches if (m.agent, m.opponent) == (untrained, "random"))
    # In random tic-tac-toe the first player wins 58.5% of the games, and 12.7% are drawn.
    assert even.wins == pytest.approx(even.losses, abs=120)
    assert even.draws == pytest.approx(0.127 * 2000, abs=50)
    assert sum(r.wins - r.losses for r in (first, *rest)) == 0


def test_the_command_prints_a_table_and_warns_of_repeated_games(runs, capsys):
    assert main(["tournament", *runs, "eval.greedy=true", "--games", "9"]) == 0
    out, notes = capsys.readouterr()
    assert out.splitlines()[0].split()[:6] == [
        "agent",
        "opponent",
        "wins",
        "draws",
        "losses",
        "score",
    ]
    assert "plays 10 games" in notes
    assert "may repeat one game" in notes


def test_a_tournament_needs_two_agents_of_one_game(runs, train):
    other = train("total_steps=64", "eval.episodes=0")
    for agents, message in [
        (runs[:1], "two or more different agents"),
        ([other, "random"], "has one player or team"),
        ([runs[0], other], "does not fit the env tictactoe"),
    ]:
        with pytest.raises(InputError, match=message):
            runner.tournament(agents)


def test_a_person_sees_the_board_plays_both_sides_and_may_mistype(runs, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("x\n" + "".join(f"{n}\n" for n in range(9)) * 10))
    episodes = runner.play(runs[1], "eval.greedy=true", human=True, episodes=2).episodes
    out = capsys.readouterr().out
    assert " 0 1 2\n 3 4 5\n 6 7 8\n" in out
    assert "'x' is not a legal move." in out
    first, verdict, second, other_verdict, _ = re.split(r"(win|draw|lose)\.", out)
    rewards = [["lose", "draw", "win"].index(word) - 1 for word in (verdict, other_verdict)]
    assert [episode.total_reward for episode in episodes] == rewards
    assert first.index("Your move") < first.index("The agent plays")
    assert second.index("The agent plays") < second.index("Your move")


def test_a_game_without_a_board_shows_the_observation_and_stops_at_the_end_of_input(
    train, monkeypatch, capsys
):
    result = train(
        "total_steps=1", "eval.episodes=0", "env.compile=false", "env.num_envs=2", env=Nim
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("0\n"))
    assert not runner.play(result, human=True, env=Nim).episodes
    assert "[0. 0." in capsys.readouterr().out


def test_a_person_cannot_play_a_game_without_turns(train):
    with pytest.raises(InputError, match="needs a turn-based game"):
        runner.play(train("total_steps=64", "eval.episodes=0"), human=True)
