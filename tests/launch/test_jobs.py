from types import SimpleNamespace

import pytest

from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.errors import InputError
from runner.launch.jobs import require_one_config
from runner.notices import ignore_note


def checked_tree(*words):
    return check_run(compose_tree(["env=cartpole", *words]), ignore_note).tree


@pytest.mark.parametrize(
    ("key", "word"),
    [("score", "score=length"), ("curriculum", "curriculum.max_steps.values=[100,200]")],
)
def test_ranks_that_differ_in_their_score_or_curriculum_are_refused(key, word):
    group = SimpleNamespace(gather=lambda own: [own, checked_tree(word)])
    with pytest.raises(InputError, match=f"differ in {key}"):
        require_one_config(group, checked_tree())
