from contextlib import closing

import pytest

from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.extension import native
from runner.notices import ignore_note
from runner.self_play import match
from runner.self_play.players import RandomPlayer
from runner.training.build_policy import build_policy


@pytest.mark.parametrize("name", ["other", "self"])
def test_a_saved_opponent_plays_whatever_its_folder_is_named(name, monkeypatch):
    config = check_run(compose_tree(["env=pong_duel", "recipe=none"]), ignore_note).config
    own, saved = (build_policy(config, config.env.spaces) for _ in range(2))
    seated = []

    def player_for(policy, space, *_):
        seated.append(policy)
        return RandomPlayer(space)

    monkeypatch.setattr(match, "player_for", player_for)
    with closing(config.env.make(2, 0, 0, native.Pool(1))) as envs:
        match.Match(name, saved).versus(envs, config.env, own, None, False)
    assert seated == [saved]
