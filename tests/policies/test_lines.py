import itertools

import pytest
import torch

from runner.config.compose import compose_tree
from runner.envs.observations import Field, Observations
from runner.errors import InputError
from runner.policies.lines import Lines, LinesConfig, incidence
from tests.building import assert_close, assert_same_weights, spaces_of


@pytest.mark.parametrize(("rows", "columns", "length", "count"), [(6, 7, 4, 69), (3, 3, 3, 8)])
def test_a_board_has_its_known_number_of_lines(rows, columns, length, count):
    lines = incidence(rows, columns, length)
    assert len(lines.unique(dim=0)) == len(lines) == count
    assert (lines.sum((1, 2)) == length).all()


@pytest.mark.parametrize("actions", [4, 12])
def test_an_actions_own_logit_reads_the_lines_through_its_cells(actions):
    torch.manual_seed(0)
    network = Lines(LinesConfig(3, 5, 1, 8), spaces_of(Observations((Field((3, 4, 2)),)), actions))
    network.global_head.weight.data.zero_()
    board = torch.nn.functional.one_hot(torch.randint(4, (3, 4)), 4)[..., :2].float()

    def features(y, x):
        through = [line for line in incidence(3, 4, 3) if line[y, x]]
        counts = [(board * line[..., None]).sum((0, 1)) for line in through]
        message = sum(network.to_lines[0](count).relu() for count in counts)
        return torch.cat([board[y, x], 0.3 * message * (1 - board[y, x].sum())])

    by_cell = [[cell] for cell in itertools.product(range(3), range(4))]
    by_column = [[(y, x) for y in range(3)] for x in range(4)]
    groups = [torch.cat([features(*c) for c in g]) for g in (by_column, by_cell)[actions == 12]]
    expected = network.local_head(network.to_cells[0](torch.stack(groups)).relu())
    assert_close(network(board.view(1, -1))[0], expected.T)


def test_it_trains_in_the_kernels_as_in_torch(train):
    words = ("env=connect4", "policy=lines", "recipe=none", "env.num_envs=16", "total_steps=256")
    words += ("algo.horizon=16", "algo.minibatch_size=128", "eval.episodes=0")
    fused, plain = (train(*words, f"backend={name}") for name in ("fused", "torch"))
    assert_same_weights(fused.run_dir, plain.run_dir)


def test_a_recipes_keys_for_another_policy_are_left_out_with_a_note():
    notes = []
    tree = compose_tree(
        ["env=connect4", "recipe=untuned/game/ppo", "policy=lines"], notice=notes.append
    )
    assert "layer_norm" not in tree["policy"]
    assert any("the recipe's policy.layer_norm is left out" in note for note in notes)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=cartpole", "needs one board"),
        ("env=maze", "one action for each column or each cell"),
        ("env=connect4 policy.line_length=8", "does not fit"),
    ],
)
def test_an_env_that_is_no_such_game_is_refused(train, words, message):
    with pytest.raises(InputError, match=message):
        train("policy=lines", "recipe=none", *words.split())
