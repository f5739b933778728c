"""`config=FILE`."""

from pathlib import Path

import pytest

import runner
from runner.config.compose import compose_tree
from runner.errors import InputError
from runner.storage.run_folder import to_yaml

FORMAT_1 = Path(__file__).parents[1] / "storage" / "format_1"


def test_a_saved_config_trains_the_same_weights_again(train, tmp_path):
    words = "policy=mingru", "policy.hidden_size=8", "env.length=3", "total_steps=1", "threads=1"
    first = train(*words, "eval.episodes=0", r"wandb.name='\${seed}'")
    moved = first.run_dir.rename(tmp_path / "l'été (2) @50%")
    again = runner.train(f"config={moved / 'config.yaml'}", f"hydra.run.dir={tmp_path / 'again'}")
    assert again.summary["weights_sha256"] == first.summary["weights_sha256"]
    assert (again.run_dir / "config.yaml").read_text() == (moved / "config.yaml").read_text()


def test_the_command_line_wins_over_a_saved_config_of_format_1():
    words = "seed=5", "device=cpu", "wandb=offline", "env.length=2"
    tree = compose_tree([*words, f"config={FORMAT_1}"])
    changed = tree["seed"], tree["device"]["name"], tree["wandb"]["mode"], tree["env"]["length"]
    assert changed == (5, "cpu", "offline", 2)
    assert (tree["env"]["name"], tree["total_steps"]) == ("probe", 20000)


def test_a_saved_config_of_a_gymnasium_env_composes_to_itself(tmp_path):
    words = "env=gym", "env.id=FrozenLake-v1", "env.kwargs.map_name=é 8x8", "policy=cnn"
    tree = compose_tree([*words, "recipe=none"])
    (tmp_path / "config.yaml").write_text(f"# format_version: 1\n{to_yaml(tree)}", "utf-8")
    assert compose_tree([f"config={tmp_path}"]) == tree


def test_a_file_of_ones_own_is_as_the_same_words_on_the_command_line(tmp_path):
    (path := tmp_path / "mine.yml").write_text("env: pong\npolicy: lstm\nalgo: {gamma: 0.5}\n")
    expected = compose_tree(["env=pong", "policy=lstm", "algo.gamma=0.5"])
    assert compose_tree([f"config={path}"]) == expected


@pytest.mark.parametrize(
    ("text", "word", "message"),
    [
        ("env: {name: probe}", "env=pong", "line 1: the file has its own env, so env=pong cannot"),
        ("# format_version: 99\nseed: 1", "seed=1", "Upgrade runner"),
        ("seed: 2\nenv:", "seed=1", "line 2: env must have keys"),
        ("algo.gamma: 0.5", "seed=1", "line 1: in a file, write algo.gamma as gamma, indented"),
        ("env: pnog", "seed=1", "Did you mean 'pong'"),
        ("seed: 1", "config=other.yaml", "takes one file"),
    ],
)
def test_a_file_that_cannot_apply_is_refused(tmp_path, text, word, message):
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        compose_tree([f"config={path}", word])
