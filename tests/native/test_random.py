import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.extension import native


def philox(counter, key):
    """Philox4x32-10, from the paper."""
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * c0, 2**32)
        high1, low1 = divmod(0xCD9E8D57 * c2, 2**32)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c0, c1, c2, c3


def test_the_plain_philox_gives_the_published_answer():
    assert philox((0, 0, 0, 0), (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)


@given(st.integers(0, 2**63 - 1), st.integers(0, 2**31), st.integers(0, 2**40))
def test_an_actions_random_number_is_philox_of_seed_env_and_step(seed, first_env, first_step):
    uniforms = np.empty((2, 3, 6), np.float32)
    native.action_uniforms(seed, first_env, first_step, uniforms)
    for (time, env, part), uniform in np.ndenumerate(uniforms):
        high, low = divmod(first_step + time, 2**32)
        counter = (low, high, first_env + env, 1 + 256 * (part // 4))
        word = philox(counter, (seed % 2**32, seed >> 32))[part % 4]
        assert uniform == (word >> 8) / 2**24


def shuffled(count, step, run=1, threads=1):
    order = np.empty(count, np.int64)
    native.shuffle(native.Pool(threads), 7, 0, step, run, order)
    return order


@given(st.integers(1, 9000), st.sampled_from([1, 4, 16]), st.integers(0, 1000))
def test_a_shuffle_is_a_permutation_of_runs_on_any_number_of_threads(runs, run, step):
    order = shuffled(runs * run, step, run, threads=3)
    assert np.array_equal(np.sort(order), np.arange(runs * run))
    assert (np.diff(order.reshape(runs, run)) == 1).all()
    assert np.array_equal(order, shuffled(runs * run, step, run))


@pytest.mark.parametrize("count", [5, 48, 64])
def test_a_shuffle_puts_each_value_at_each_index_equally_often(count):
    draws, seen = 3000, np.zeros((count, count))
    for step in range(draws):
        seen[np.arange(count), shuffled(count, step)] += 1
    chi_square = ((seen - draws / count) ** 2 / (draws / count)).sum()
    mean = count * (count - 1)
    assert abs(chi_square - mean) < 5 * np.sqrt(2 * mean)


def test_neighbours_share_a_minibatch_no_more_often_than_by_chance():
    minibatch_of = np.argsort(shuffled(32768, 0)) // 4096
    for distance in (1, 2, 128, 1024):
        share = np.mean(minibatch_of[distance:] == minibatch_of[:-distance])
        assert share == pytest.approx(1 / 8, abs=0.015)
