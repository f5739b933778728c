"""Each test runs on the CPU's kernels, on the GPU's (on the host), and on the tensor operations."""

import math
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from runner.replay import Goals, PrioritizedReplay
from tests.devices.host_gpu import HostGpu
from tests.replay.reference import ListReplay, Transition

GOALS = Goals(2, achieved_at=3, desired_at=0, tolerance=1.2, hit_reward=3, miss_reward=-2)


@pytest.fixture(scope="module", params=["kernels", "gpu", "tensors"])
def make(request):
    kernels = {"kernels": True, "gpu": HostGpu(torch.device("cpu")), "tensors": False}
    return partial(PrioritizedReplay, kernels=kernels[request.param])


def fill(buffer, count, first=0, features=1, **changes):
    """Each transition has its serial number for observation, action and reward."""
    serials = torch.arange(first, first + count)
    rows = serials[:, None].float().expand(count, features)
    given = {"observations": rows, "actions": serials, "rewards": serials.float()}
    given |= {"next_observations": rows + 1, "terminated": torch.zeros(count, dtype=torch.bool)}
    buffer.insert(**given | changes)
    return buffer


def chi_square_passes(counts, probs):
    """At one in a thousand, by the approximation of Wilson and Hilferty."""
    expected, freedom = counts.sum() * probs / probs.sum(), len(probs) - 1
    limit = freedom * (1 - 2 / (9 * freedom) + 3.09 * math.sqrt(2 / (9 * freedom))) ** 3
    return ((counts - expected) ** 2 / expected).sum() < limit


@pytest.mark.parametrize("alpha", [0, 0.6, 1])
def test_sampling_frequencies_follow_the_priorities(make, alpha):
    buffer = fill(make(700, 1, alpha=alpha, max_batch_size=200), 600)
    errors = np.random.default_rng(0).uniform(0.3, 3, 600) * np.resize([1, -1], 600)
    buffer.update_priorities(np.arange(600), errors)
    drawn = torch.cat([buffer.sample_indices(200).clone() for _ in range(250)])
    counts = np.bincount(drawn, minlength=600)
    assert chi_square_passes(counts, (np.abs(errors) + 1e-6) ** alpha)
    assert not chi_square_passes(counts, np.abs(errors) ** (alpha + 0.3))


def test_a_batch_has_one_sample_from_each_share_of_the_total(make):
    buffer = fill(make(512, 1), 512)
    assert (buffer.sample_indices(64) // 8).tolist() == list(range(64))


@settings(max_examples=20)
@given(
    envs=st.integers(1, 5),
    times=st.integers(1, 30),
    inserts=st.lists(st.integers(1, 40), min_size=1, max_size=4),
    n_step=st.integers(1, 5),
    hindsight=st.sampled_from([None, "future", "final"]),
    terminates=st.booleans(),
    storage=st.sampled_from(["float32", "bfloat16", "uint8"]),
    progress=st.floats(0, 1),
)
def test_samples_match_the_reference(
    make, envs, times, inserts, n_step, hindsight, terminates, storage, progress
):
    random, goals = np.random.default_rng(times), replace(GOALS, terminates=terminates)
    rules = {"goals": goals, "hindsight": hindsight, "hindsight_share": 1} if hindsight else {}
    buffer = make(
        envs * times,
        5,
        num_envs=envs,
        n_step=n_step,
        gamma=0.9,
        mask_size=3,
        storage=storage,
        **rules,
    )
    model, priorities, largest, serial = ListReplay(envs, 0.9, n_step, goals), {}, 1.0, 0
    buffer.anneal(progress)
    for count in (envs * length for length in inserts):
        before, after = random.integers(4, size=(2, count, 5)).astype(np.float32)
        terminated, truncated = random.random((2, count)) < 0.08
        columns = (
            before,
            serial + np.arange(count),
            random.normal(size=count),
            after,
            terminated,
            truncated,
        )
        masks = random.random((count, 3)) < 0.5
        buffer.insert(*columns, next_masks=masks)
        for row in zip(*columns, masks, strict=True):
            model.add(Transition(*row))
            priorities[serial], serial = largest, serial + 1
        assert len(buffer) == min(serial, envs * times)

        batch = buffer.sample(min(len(buffer), 32))
        drawn = batch.actions.tolist()
        assert min(drawn) >= serial - envs * times
        probs = np.array([priorities[n] for n in drawn])
        weights = (len(buffer) * probs) ** -(0.4 + 0.6 * progress)
        np.testing.assert_allclose(batch.weights, weights / weights.max(), 1e-5)
        got = (
            batch.observations,
            batch.returns,
            batch.discounts,
            batch.next_observations,
            batch.next_masks,
        )
        for i, number in enumerate(drawn):
            goal = batch.observations[i, goals.desired].numpy() if hindsight else None
            if hindsight:
                allowed = model.later_goals(number)[-1 if hindsight == "final" else 0 :]
                assert any((goal == other).all() for other in allowed)
            for column, expected in zip(got, model.expected(number, goal), strict=True):
                assert np.allclose(column[i].numpy(), expected, 1e-5, 1e-5)

        errors = random.normal(0, 3, len(drawn))
        buffer.update_priorities(batch.indices, errors)
        for priority, number in sorted(zip((np.abs(errors) + 1e-6) ** 0.6, drawn, strict=True)):
            priorities[number], largest = priority, max(largest, priority)
        kept = sorted(range(serial - len(buffer), serial), key=lambda n: n % buffer.capacity)
        np.testing.assert_allclose(buffer.priorities, [priorities[n] for n in kept], 1e-5)


def test_future_goals_are_drawn_evenly_for_their_share_of_the_samples(make):
    goals = Goals(1, achieved_at=0, desired_at=1)
    buffer = make(400, 2, goals=goals, hindsight_share=0.8, max_batch_size=400)
    after = torch.stack([torch.arange(400.0) % 8 + 1, torch.zeros(400)], 1)
    fill(
        buffer,
        400,
        features=2,
        observations=0 * after,
        next_observations=after,
        truncated=after[:, 0] == 8,
    )
    counts = np.zeros(9)
    for _ in range(60):
        batch = buffer.sample(400)
        counts += np.bincount(batch.observations[batch.indices % 8 == 0, 1].long(), minlength=9)
    assert chi_square_passes(counts, np.array([0.2] + [0.1] * 8))


def test_a_python_goal_reward_matches_the_built_in_one():
    def judge(achieved, desired):
        hit = np.linalg.norm(achieved - desired, axis=1) <= 1.2
        return np.where(hit, 3, -2), hit

    rows = torch.randint(3, (2, 50, 5), generator=torch.Generator().manual_seed(0)).float()
    batches = []
    for goals in (GOALS, Goals(2, 3, 0, judge=judge)):
        buffer = PrioritizedReplay(64, 5, goals=goals, n_step=2)
        fill(
            buffer,
            50,
            observations=rows[0],
            next_observations=rows[1],
            terminated=rows[0, :, 2] == 0,
        )
        batches.append(vars(buffer.sample(40)))
    torch.testing.assert_close(*batches)


def test_the_root_is_the_sum_of_the_leaves_after_ten_million_updates(make):
    buffer, random = fill(make(1000, 1), 1000), torch.Generator().manual_seed(0)
    priorities = 10 ** torch.empty(250_000).uniform_(-6, 6, generator=random)
    for _ in range(40):
        buffer.set_priorities(torch.randint(1000, (250_000,), generator=random), priorities)
    buffer.set_priorities(torch.arange(1000), torch.full((1000,), 1e-6))  # where drift would show
    assert buffer.state()["tree"][-16].item() == pytest.approx(1e-3, rel=1e-6)


@pytest.mark.parametrize("filled", [1, 16, 17, 300])
def test_a_draw_at_or_past_the_top_of_the_range_finds_a_filled_place(make, filled):
    buffer = fill(make(5000, 1, max_batch_size=300), filled)
    buffer.state()["tree"][-16] *= 4  # what rounding does to the last bit
    assert buffer.sample_indices(filled).max() == filled - 1


def test_a_window_at_the_write_head_does_not_join_the_newest_step_to_the_oldest(make):
    batch = fill(make(4, 1, n_step=3, gamma=0.5), 6).sample(4)
    assert batch.actions.tolist() == [4, 5, 2, 3]
    assert batch.returns.tolist() == [4 + 5 / 2, 5, 2 + 3 / 2 + 4 / 4, 3 + 4 / 2 + 5 / 4]
    assert batch.discounts.tolist() == [0.25, 0.5, 0.125, 0.125]


@pytest.mark.parametrize(("end", "discounts"), [("truncated", [0.25, 0.5]), ("terminated", [0, 0])])
def test_a_window_stops_at_an_end_and_bootstraps_only_from_a_truncation(make, end, discounts):
    batch = fill(make(4, 1, n_step=3, gamma=0.5), 4, first=1, **{end: [0, 1, 0, 0]}).sample(4)
    assert batch.returns[:2].tolist() == [1 + 2 / 2, 2]
    assert batch.discounts[:2].tolist() == discounts
    assert batch.next_observations[:2, 0].tolist() == [3, 3]


@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16])
def test_observations_are_converted_and_actions_stay_exact(make, given):
    rows = torch.tensor([[-3, 0.5, 1.5, 1.00390625, 1.01171875, 254.6, 1e9, math.inf]]).to(given)
    expected = {
        "float32": rows,
        "bfloat16": rows.bfloat16(),
        "uint8": torch.tensor([[0, 0, 2, 1, 1, 255, 255, 255]]),
    }
    for storage, stored in expected.items():
        buffer = make(4, (2, 4), storage=storage)
        buffer.insert(rows.view(1, 2, 4), [2**53 + 1], [0.1], rows.view(1, 2, 4), [False])
        batch = buffer.sample(1)
        assert torch.equal(batch.next_observations, stored.float().view(1, 2, 4))
        assert batch.actions.tolist() == [2**53 + 1]
        assert buffer.state()["observations"].nbytes == 32 * getattr(torch, storage).itemsize


def test_bad_priorities_stay_out_and_are_reported(make):
    buffer = fill(make(9, 1, alpha=1, epsilon=0), 6)
    with pytest.warns(RuntimeWarning, match="4 of the priorities were ignored"):
        buffer.set_priorities([0, 1, 2, 3, 4], [math.nan, math.inf, -1, 3e38, 5])
    with pytest.warns(RuntimeWarning, match="5 of the errors were ignored"):
        buffer.update_priorities([0, 1, 6, -1, 2**40, 5], [math.nan, -math.inf, 7, 7, 7, -2])
    assert fill(buffer, 1).priorities.tolist() == [1, 1, 1, 1, 5, 2, 5]
    assert (buffer.rejected, buffer.state()["tree"][-16]) == (9, 16)


def test_idle_transitions_are_never_drawn_or_weigh_nothing(make):
    assert fill(make(40, 1), 40, idle=np.arange(40) != 7).sample(9).actions.tolist() == [7] * 9
    assert not fill(make(40, 1), 40, idle=np.ones(40)).sample(9).weights.any()


def test_samples_fill_the_same_memory(make):
    buffer = fill(make(40, 1), 40)
    first, second = (vars(buffer.sample(size)) for size in (9, 30))
    assert all(first[name].data_ptr() == second[name].data_ptr() for name in first)


def test_a_saved_state_continues_identically_in_either_implementation(make):
    options = {"capacity": 30, "observation_shape": 1, "n_step": 2, "storage": "bfloat16"}
    buffer, other = fill(make(**options, seed=2**62 + 5), 45), PrioritizedReplay(**options)
    buffer.update_priorities(buffer.sample_indices(9), torch.arange(9.0))
    other.load_state(safetensors.torch.load(safetensors.torch.save(buffer.state())))
    torch.testing.assert_close(*(vars(fill(b, 4, first=45).sample(20)) for b in (buffer, other)))
    with pytest.raises(InputError, match="from another buffer: its observations"):
        make(31, 1).load_state(buffer.state())


def test_clear_forgets_transitions_and_priorities(make):
    buffer = fill(make(30, 1), 20)
    buffer.set_priorities([19], [50])
    assert buffer.can_sample(20) and not buffer.can_sample(21)
    buffer.clear()
    assert not buffer.can_sample(1)
    assert fill(buffer, 2, first=7).sample(2).actions.tolist() == [7, 8]
    assert buffer.priorities.tolist() == [1, 1]


def test_a_buffer_over_its_budget_is_refused_with_the_capacity_that_fits():
    with pytest.raises(
        InputError, match=r"needs 8\d\d\.\d MB, and the budget is 1\.0 MB"
    ) as refusal:
        PrioritizedReplay(10**6, 100, num_envs=4, memory_budget=1e6)
    fits = int(
        re.search(r"A capacity of ([\d,]+) would fit", str(refusal.value))[1].replace(",", "")
    )
    buffer = PrioritizedReplay(fits, 100, num_envs=4, memory_budget=1e6)
    assert 7e5 < sum(tensor.nbytes for tensor in buffer.state().values()) < buffer.nbytes <= 1e6
    with pytest.raises(InputError, match="would fit"):
        PrioritizedReplay(fits + 4, 100, num_envs=4, memory_budget=1e6)
    with pytest.raises(InputError, match="GB are free"):
        PrioritizedReplay(10**9, 10**6)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda b: fill(b, 4, features=2), r"observations must have shape \[4, 1\], not \[4, 2\]"),
        (lambda b: fill(b, 4, actions=[0.5] * 4), "actions must be integers"),
        (lambda b: fill(b, 4, actions="left"), "actions must be a tensor"),
        (lambda b: fill(b, 3), "multiple of num_envs=2"),
        (lambda b: fill(b, 4, next_masks=np.ones((4, 2))), "mask_size"),
        (lambda b: b.sample(9), "above max_batch_size=8"),
        (lambda b: b.sample(7), "cannot sample 7 transitions from 6"),
        (lambda b: b.sample(0), "batch_size=0 is not allowed"),
        (lambda b: b.update_priorities([1, 2], [1]), r"errors must have shape \[2\]"),
        (lambda b: b.anneal(math.nan), "progress=nan"),
        (lambda b: PrioritizedReplay(0, 1), "capacity=0 is not allowed"),
        (lambda b: PrioritizedReplay(9, (3, 0)), "observation_shape"),
        (lambda b: PrioritizedReplay(9, 1, alpha=math.nan), "alpha=nan"),
        (lambda b: PrioritizedReplay(9, 1, storage="float16"), "one of 'float32', 'bfloat16'"),
        (lambda b: PrioritizedReplay(9, 4, goals=GOALS), "inside the 4 values"),
        (lambda b: PrioritizedReplay(9, 4, hindsight="final"), "needs goals"),
        (lambda b: PrioritizedReplay(9, 1, device="cuda:99"), "device=cuda:99 does not work"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(wrong, message):
    buffer = fill(PrioritizedReplay(20, 1, num_envs=2, max_batch_size=8), 6)
    before = {name: tensor.clone() for name, tensor in buffer.state().items()}
    with pytest.raises(InputError, match=message):
        wrong(buffer)
    torch.testing.assert_close(buffer.state(), before)
