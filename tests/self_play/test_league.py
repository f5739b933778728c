import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import runner
from runner.errors import InputError
from runner.self_play.league import League
from tests.marks import mostly_long
from tests.self_play.games import Nim
from tests.storage.folders import records, stopped
from tests.training.test_load_checkpoint import assert_same_run

SHORT = (
    *("env.num_envs=150", "algo.horizon=8", "algo.minibatch_size=400", "total_steps=9600"),
    *("policy.hidden_size=16", "policy.num_layers=1", "eval.episodes=8", "opponents.pool_size=3"),
)
GAMES = {
    "turns": ("env=tictactoe", *SHORT, "opponents.opening=3", "policy.scaling.kind=running"),
    "recurrent, at once": ("env=pong_duel", "env.points=1", *SHORT, "policy=mingru"),
}


def last_checkpoint(result):
    return max((result.run_dir / "checkpoints").glob("step_*"))


@pytest.mark.parametrize("algo", mostly_long(["ppo", "pqn"]))
def test_self_play_finds_the_winning_strategy_of_nim(train, algo):
    words = "self_play=true", f"algo={algo}", "total_steps=200_000", "env.num_envs=64"
    result = train(*words, "policy.hidden_size=32", "eval.greedy=true", env=Nim)
    agent = runner.load(result)
    for sticks in (1, 2, 3, 5, 6, 7, 9, 10, 11):
        assert agent.act(np.eye(12)[sticks], mask=np.arange(3) < sticks) + 1 == sticks % 4
    last = records(result.run_dir)[-1]
    assert last["episode_rating"] > 100
    assert last["episode_score_vs_random"] > 0.8
    assert result.summary["eval"]["opponent"] == "random"
    shares = result.summary["eval"]["metrics"]
    assert result.eval_return == pytest.approx(shares["wins"] - shares["losses"])
    assert result.summary["best"]["by"] == "episode_rating"
    assert result.summary["backend_by_step"]["opponents"] == "fused"


@pytest.mark.parametrize("name", mostly_long(GAMES))
def test_self_play_has_the_same_weights_on_more_threads_and_after_a_resume(train, name):
    whole = train(*GAMES[name])
    assert (
        train(*GAMES[name], "threads=3").summary["weights_sha256"]
        == whole.summary["weights_sha256"]
    )
    stopped(train, 6000, *GAMES[name])
    assert_same_run(runner.resume(whole.run_dir.with_name("run2"), "threads=2"), whole)


@pytest.mark.parametrize("name", GAMES)
def test_the_opponents_make_the_same_moves_in_torch_and_in_the_kernels(train, name):
    words = (*GAMES[name], "algo.learning_rate=0", "total_steps=4800")
    fused, plain = (records(train(*words, f"backend={b}").run_dir) for b in ("fused", "torch"))
    assert sum(record["episodes"] for record in fused) > 50
    for ours, theirs in zip(fused, plain, strict=True):
        for key in ("episodes", "episode_return", "episode_rating"):
            assert ours.get(key) == pytest.approx(theirs.get(key))


def test_the_pool_in_a_checkpoint_holds_the_newest_versions_and_no_more(train):
    seen = []

    def keep(record, policy):
        seen.append(next(policy.parameters()).detach().numpy().ravel().copy())

    result = train(*GAMES["turns"], "opponents.interval=2400", "log.interval=1", callback=keep)
    pool = safetensors.numpy.load_file(last_checkpoint(result))["rank0.league.pool"]
    # Versions were added before updates 0, 2, 4 and 6, and the last replaced the first.
    np.testing.assert_array_equal(pool[:, : len(seen[0])], [seen[5], seen[1], seen[3]])


def test_even_a_few_worlds_meet_the_opponents_in_the_shares_that_were_asked_for(train, monkeypatch):
    met, count = [], League._count_games

    def note(league, players, scores):
        met.extend(players)
        count(league, players, scores)

    monkeypatch.setattr(League, "_count_games", note)
    words = ("env=tictactoe", *SHORT, "env.num_envs=4", "algo.minibatch_size=32")
    train(*words, "opponents.past_share=0.5", "opponents.fixed_share=0.2", "total_steps=3200")
    shares = np.bincount(met) / len(met)
    assert [shares[:3].sum(), *shares[3:]] == pytest.approx([0.5, 0.3, 0.2], abs=0.04)


def test_a_saved_agent_with_another_network_is_a_fixed_and_an_evaluated_opponent(
    train, tmp_path, monkeypatch
):
    strong = train(
        "env=tictactoe", "total_steps=200_000", "policy.hidden_size=48", "eval.episodes=0"
    )
    shutil.copy(last_checkpoint(strong), tmp_path / "strong.safetensors")
    monkeypatch.chdir(tmp_path)
    names = "opponents.fixed=[random,strong.safetensors]", "opponents.eval=strong.safetensors"
    words = *SHORT, "opponents.fixed_share=0.7", "log.interval=1e9", "eval.episodes=200"
    weak = train("env=tictactoe", *words, *names, "algo.learning_rate=0")
    (record,) = records(weak.run_dir)
    assert record["episode_score_vs_fixed_2"] < 0.3 < 0.4 < record["episode_score_vs_random"]
    monkeypatch.chdir(weak.run_dir)
    assert runner.evaluate(weak).mean == weak.eval_return < -0.25
    assert abs(runner.evaluate(weak, "opponents.eval=random").mean) < 0.2
    (tmp_path / "strong.safetensors").unlink()
    runner.load(weak)
    with pytest.raises(InputError, match=r"opponents\.eval takes .* does not exist"):
        runner.evaluate(weak)


def test_without_self_play_the_current_policy_plays_every_side_and_a_note_says_so(train):
    result = train("env=tictactoe", *SHORT, "self_play=false")
    assert not any("rating" in key or "_vs_" in key for key in records(result.run_dir)[-1])
    assert result.summary["eval"]["opponent"] == "self"
    notes = json.dumps(result.summary["notices"])
    assert "add self_play=true" in notes
    assert "opponents.pool_size is not used without self_play=true" in notes


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=cartpole self_play=true", "needs two or more players or teams"),
        ("env=tictactoe env.num_envs=1", "too few to play each of the 2 sides"),
        ("env=tictactoe overlap=true", "does not work in self-play"),
        ("env=tictactoe opponents.past_share=0.8 opponents.fixed_share=0.3", "more than 1"),
        ("env=tictactoe opponents.fixed=[nowhere]", "takes `random` or a saved agent"),
    ],
)
def test_settings_that_cannot_work_are_refused(train, words, message):
    with pytest.raises(InputError, match=message):
        train(*words.split())


def test_an_opponent_from_another_game_is_refused(train):
    other = train("total_steps=64", "eval.episodes=0")
    with pytest.raises(InputError, match="does not fit tictactoe"):
        train("env=tictactoe", f"opponents.eval={other.run_dir}")


@pytest.mark.slow
def test_pettingzoos_tic_tac_toe_trains_alike_with_and_without_workers(train):
    pytest.importorskip("pygame")
    pytest.importorskip("pettingzoo", "1.28")  # for its registry
    words = "env=pettingzoo", "env.id=classic/tictactoe-v3", "self_play=true", "env.num_envs=6"
    results = [
        train(*words, "total_steps=300", "eval.episodes=6", f"env.workers={n}") for n in (0, 2)
    ]
    assert len({(r.summary["weights_sha256"], r.eval_return) for r in results}) == 1
    resumed = runner.resume(results[0], "total_steps=600", allow_import=True)
    assert records(resumed.run_dir)[-1]["episode_length"] > 2
