"""The C++ envs, as Gymnasium makes them."""

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from runner.extension import native


@pytest.mark.parametrize("name", native.env_names())
@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|unconventional shape)")
def test_every_env_passes_gymnasiums_checker_and_is_a_vector_env_too(name):
    env = gymnasium.make(full_id := f"runner.gym:runner/{name}-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    envs = gymnasium.make_vec(full_id, 3)
    assert envs.reset(seed=0)[0] in envs.observation_space
    assert envs.render() is None
    assert len({*env.unwrapped.render().ravel().tolist()}) > 3


def test_a_single_env_ends_with_its_final_observation():
    env = gymnasium.make("runner.gym:runner/probe-v0", length=2, truncate=1, banned=1)
    _, info = env.reset(seed=0)
    legal = env.action_space.sample(info["action_mask"])
    assert env.step(legal)[2:4] == (False, False)
    observation, _, terminated, truncated, _ = env.step(0)
    assert (observation[0], terminated, truncated) == (1, False, True)
