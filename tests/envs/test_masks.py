"""Action masks, in the forms that envs give them."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from runner.envs.observations import SpaceError
from runner.envs.python.spaces import actions_of
from runner.envs.random_play import random_play
from runner.extension import native
from tests.envs.test_python_envs import vector_of
from tests.envs.toys import Counter, config_of

EVEN, UNEVEN = spaces.MultiDiscrete([3, 3]), spaces.MultiDiscrete([4, 2])
PAIR = spaces.Dict(a=spaces.Discrete(4), b=spaces.Box(0, 1), c=spaces.Discrete(2))
# The space, the choices of its parts, and the mask for a list of each part's flags.
FORMS = {
    "rows": (EVEN, [3, 3], np.array),
    "lists": (UNEVEN, [4, 2], lambda parts: [part.tolist() for part in parts]),
    "arrays": (UNEVEN, [4, 2], tuple),
    "objects": (UNEVEN, [4, 2], lambda parts: np.array(parts, object)),
    "binary": (spaces.MultiBinary(3), [2, 2, 2], np.array),
    "bools": (spaces.Discrete(4), [4], lambda parts: tuple(parts[0].tolist())),
    "row": (spaces.Discrete(4), [4], np.array),
    "dict": (PAIR, [4, 2], lambda parts: {"c": parts[1], "b": None, "a": parts[0]}),
    "flat": (PAIR, [4, 2], np.concatenate),
    "tuple": (spaces.Tuple(PAIR.values()), [4, 2], lambda parts: (parts[0], None, parts[1])),
}


class OneWay(Counter):
    """Each part has one legal choice."""

    def __init__(self, form, where):
        super().__init__()
        self.action_space, self.counts, self.form = FORMS[form]
        self.where = where

    def masked(self, *results):
        self.legal = self.np_random.integers(self.counts)
        mask = self.form([np.arange(n) == i for n, i in zip(self.counts, self.legal, strict=True)])
        if self.where == "info":
            return *results[:-1], {"action_mask": mask}
        self.action_masks = mask if self.where == "attribute" else lambda: mask
        return results

    def reset(self, **keywords):
        return self.masked(*super().reset(**keywords))

    def step(self, action):
        action = (*action.values(),) if isinstance(action, dict) else action
        assert np.array_equal(
            np.ravel(action[::2] if type(action) is tuple else action), self.legal
        )
        return self.masked(*super().step(action))


@pytest.mark.parametrize("where", ["info", "method", "attribute"])
@pytest.mark.parametrize("form", FORMS)
def test_a_mask_is_obeyed_in_any_form_by_single_and_vector_envs(form, where):
    single = partial(OneWay, form, where)
    for factory in (single, *(vector_of(single, mode) for mode in AutoresetMode)):
        envs = config_of(factory).make(2, 0, 0, native.Pool(1))
        steps = random_play(envs)
        assert sum(next(steps).rewards.sum() for _ in range(6)) >= 18


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (UNEVEN, [[1, 1], [1, 1, 1, 1]], r"lengths \[4, 2\], not rows of \[2\], \[4\]"),
        (EVEN, np.ones((3, 2)), r"shape \[6\].*not \[3, 2\]"),
        (EVEN, [1, [1, 1]], r"not rows of \[\], \[2\]"),
        (EVEN, "111111", "not a str"),
        (PAIR, {"a": [1] * 4, "d": [1, 1]}, "has the key 'd'"),
        (PAIR, {"a": [1] * 3}, r"mask\['a'\] must be flags of shape \[4\]"),
        (PAIR, {"b": [1]}, r"mask\['b'\] must be flags of shape \[0\]"),
        (PAIR, {"c": [0, 0]}, "no legal action in part 1"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(space, mask, message):
    with pytest.raises(SpaceError, match=message):
        actions_of(space, True).write_mask(mask, np.empty(6, bool))
