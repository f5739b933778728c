import shutil
from pathlib import Path

import pytest
from PIL import Image

import runner
from runner.cli.play import main
from runner.errors import InputError


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(Path(__file__).parents[1] / "storage" / "format_1", tmp_path / "rün 1")


def test_play_writes_a_gif_into_the_run_and_replaces_it_only_when_asked(run, capsys):
    assert main([str(run), "env.length=3", "--episodes", "2", "--width", "256"]) == 0
    assert "in 3 steps\nwrote " in capsys.readouterr().out
    with Image.open(run / "play.gif") as gif:
        assert (gif.size, gif.n_frames) == ((256, 64), 2 * (3 + 1))
    with pytest.raises(InputError, match="--force"):
        main([str(run)])
    assert main([str(run), "env.length=5", "eval.max_steps=2", "--force"]) == 0
    assert "in 2 steps, cut at eval.max_steps" in capsys.readouterr().out


def test_the_greedy_episodes_are_those_that_evaluation_scores(run):
    words = "eval.greedy=true", "env.length=6", "seed=3"
    played = runner.play(run, *words, episodes=8)
    score = runner.evaluate(run, *words, "eval.episodes=8", "device=cpu", "threads=1")
    assert sum(episode.total_reward for episode in played.episodes) / 8 == pytest.approx(score.mean)


def test_an_env_from_outside_is_imported_only_when_that_is_allowed(train, tmp_path):
    words = "env.id=runner.gym:runner/cartpole-v0", "env.workers=0", "env.num_envs=4", "recipe=none"
    quick = "total_steps=1", "eval.episodes=0", "algo.minibatch_size=8", "policy.scaling.kind=none"
    result = train("env=gym", *words, *quick, "threads=1")
    with pytest.raises(InputError, match="--allow-import"):
        runner.play(result)
    played = runner.play(result, out=tmp_path / "new" / "a.GIF", allow_import=True)
    with Image.open(played.path) as gif:
        assert gif.n_frames == played.episodes[0].total_reward


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o a.png", "must end in .gif or .mp4"),
        ("-o a.mp4", "pip install av"),
        ("--live", "needs a terminal"),
        ("--live -o a.gif", "writes no file"),
        ("--speed 0,5", "decimal with a point"),
        ("--episodes 0", "an integer from 1"),
        ("eval.gredy=true", "Did you mean 'eval.greedy'"),
        ("env.actions=9", "does not fit the env probe"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(run, tmp_path, monkeypatch, words, message):
    monkeypatch.setattr("runner.storage.output_file.find_spec", lambda name: None)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    before = {*tmp_path.rglob("*")}
    with pytest.raises(InputError, match=message):
        main([str(run), *words.split()])
    assert {*tmp_path.rglob("*")} == before
