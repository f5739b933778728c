import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal, TanhTransform, TransformedDistribution

from runner.envs.actions import Actions, Readout
from runner.envs.python.spaces import actions_of
from runner.policies.distributions import ActionValues, Squashed, distribution
from tests.building import assert_close, joint_log_prob, torch_distributions

SPACES = [
    Actions(choices=(7,)),
    Actions((2,), (3, 4), masked=True),
    Actions((3,), low=(-1,) * 3, high=(1,) * 3),
]


@pytest.mark.parametrize("space", SPACES)
def test_each_distribution_agrees_with_torchs(space):
    torch.manual_seed(0)
    outputs, masks = torch.randn(50, space.outputs), torch.rand(50, 7) < 0.5
    masks[:, [1, 5]] = True
    ours, theirs = distribution(space, outputs, masks), torch_distributions(space, outputs, masks)
    actions = torch.stack([part.sample() for part in theirs], 1)
    torch.testing.assert_close(ours.log_prob(actions), joint_log_prob(theirs, actions))
    torch.testing.assert_close(ours.entropy(), sum(part.entropy() for part in theirs))
    assert torch.equal(ours.likeliest(), torch.stack([part.mode for part in theirs], 1))


def test_a_mixed_distribution_agrees_with_torchs():
    torch.manual_seed(0)
    parts = [spaces.Box(-1, 1, (1,)), spaces.Discrete(3), spaces.Box(0, 3, (1,), int)]
    outputs, masks = torch.randn(50, 9), torch.rand(50, 7) < 0.5
    masks[:, [1, 5]] = True
    ours = distribution(actions_of(spaces.Tuple(parts), True), outputs, masks)
    amounts = outputs[:, 5:] @ torch.ones(4, 4).triu()
    theirs = [
        Categorical(logits=outputs[:, 2:5].where(masks[:, :3], -math.inf)),
        Categorical(logits=amounts.where(masks[:, 3:], -math.inf)),
        Normal(outputs[:, 1], outputs[:, 0].exp()),
    ]
    actions = ours.sample(uniforms := torch.rand(50, 3))
    torch.testing.assert_close(ours.log_prob(actions), joint_log_prob(theirs, actions))
    torch.testing.assert_close(ours.entropy(), sum(part.entropy() for part in theirs))
    torch.testing.assert_close(theirs[2].cdf(actions[:, 2]), uniforms[:, 2])
    assert torch.equal(actions[:, 1].long(), (theirs[1].probs.cumsum(1) < uniforms[:, 1:2]).sum(1))
    assert torch.equal(ours.likeliest(), torch.stack([part.mode for part in theirs], 1))


def test_even_uniforms_give_each_action_its_share():
    logits = torch.tensor([0.1, 0.2, 0.3, 0.4]).log().expand(1000, 4)
    choice = distribution(Actions(choices=(4,)), logits)
    actions = choice.sample((torch.arange(1000)[:, None] + 0.5) / 1000)
    assert actions[:, 0].bincount().tolist() == [100, 200, 300, 400]


@pytest.mark.parametrize("logit", [0.0, math.nan, math.inf, -1e30])
@pytest.mark.parametrize("masked", [False, True])
def test_a_chosen_action_is_legal_whatever_the_numbers(logit, masked):
    masks = torch.tensor([False, True, False, True, False]).expand(3, 5)
    choice = distribution(Actions(choices=(5,), masked=masked), torch.full((3, 5), logit), masks)
    for actions in (choice.sample(torch.tensor([[0.0], [1.0], [2.0]])), choice.likeliest()):
        assert {*actions[:, 0].tolist()} <= ({1, 3} if masked else {*range(5)})


def test_the_extreme_uniforms_give_finite_continuous_actions():
    uniforms = torch.tensor([[0.0, 0.5, 1 - 2**-24]])
    actions = distribution(SPACES[2], torch.zeros(1, 6)).sample(uniforms)
    assert actions[0].tolist() == pytest.approx([-5.42, 0, 5.42], abs=0.01)


def test_duelling_values_are_the_states_plus_each_parts_centred_advantages():
    space = Actions((2,), (2, 3), readout=Readout("values", duelling=True))
    values = ActionValues(space, torch.tensor([[1.0, 3, 0, 3, 9, 10]])).values()
    assert [part.tolist() for part in values] == [[[9, 11]], [[6, 9, 15]]]


def test_the_best_choice_has_the_highest_mean_and_not_the_highest_mode():
    space = Actions((), (2,), readout=Readout("values", atoms=3, low=-10, high=10))
    choice = ActionValues(space, torch.tensor([[0.35, 0.25, 0.4, 0.01, 0.79, 0.2]]).log())
    assert choice.values()[0].tolist() == [pytest.approx([0.5, 1.9])]
    assert choice.likeliest().tolist() == [[1]]


def test_exploration_is_even_over_the_legal_choices():
    space = Actions((), (4,), masked=True, readout=Readout("values"))
    values, legal = torch.tensor([1.0, 9, 2, 0]), torch.tensor([True, False, True, True])
    choice = ActionValues(space, values.expand(1000, 4), legal.expand(1000, 4), torch.tensor(0.3))
    actions = choice.sample((torch.arange(1000)[:, None] + 0.5) / 1000)
    assert np.bincount(actions[:, 0]).tolist() == [100, 0, 800, 100]


def test_a_squashed_action_has_torchs_density_and_stays_finite_far_out():
    outputs, noise = torch.randn(2, 50, 4, generator=torch.Generator().manual_seed(0)).double() / 2
    actions, log_probs = Squashed(outputs).at(noise[:, :2])
    theirs = TransformedDistribution(Normal(outputs[:, 2:], outputs[:, :2].exp()), TanhTransform())
    assert_close(log_probs, theirs.log_prob(actions).sum(1))
    assert Squashed(1e4 * outputs.float()).at(noise[:, :2].float())[1].isfinite().all()
