import threading

import pytest
import torch

from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.devices.cpu import Cores
from tests.building import make_backend, make_envs, random_policy


def bind(name, policy, envs, overlap=True):
    backend = make_backend(name, overlap=overlap)
    rollout = Rollout.zeros(3, envs.count, envs.spaces)
    return backend, backend.collect(Collect(policy, envs, rollout)), rollout


@torch.no_grad()
def test_a_rollout_is_one_update_stale_and_no_step_is_lost(backend):
    def play(overlap):
        policy = random_policy(3, 2, 1, 0)
        policy.network.layers[0].weight.zero_()
        runner, collect, rollout = bind(backend, policy, make_envs("probe", 9), overlap)
        versions, actions = [], []
        with runner.running():
            for update in range(5):
                policy.network.layers[0].bias[-1] = update  # the value tells which weights acted
                collect(3 * update)
                versions += rollout.values.unique().tolist()
                actions.append(rollout.actions.tolist())
        return versions, actions, runner.meters.take_episodes()

    overlapped, plain = play(True), play(False)
    assert (overlapped[0], plain[0]) == ([0, 0, 1, 2, 3], [0, 1, 2, 3, 4])
    assert overlapped[1:] == plain[1:]


def test_the_next_rollout_runs_in_the_background_and_its_error_reaches_the_caller():
    envs, started, may_end = make_envs("probe", 4), threading.Event(), threading.Event()
    backend, collect, _ = bind("torch", random_policy(3, 2, 4, 1), envs)
    observe, calls = envs.observe, []

    def slow_observe(out):
        calls.append(None)
        if len(calls) == 2:
            started.set()
            assert may_end.wait(30)
            raise OSError("in the env")
        observe(out)

    envs.observe = slow_observe
    with backend.running():
        collect(0)
        assert started.wait(30)
        may_end.set()
        with pytest.raises(OSError, match="in the env"):
            collect(3)
    assert not any(thread.name.startswith("actor") for thread in threading.enumerate())


def test_the_learner_has_the_actors_cores_only_between_rollouts(monkeypatch):
    events, envs = [], make_envs("probe", 4)
    monkeypatch.setattr(Cores, "use_spare", lambda _, idle: events.append(idle))
    backend, collect, _ = bind("torch", random_policy(3, 2, 4, 1), envs)
    observe = envs.observe
    envs.observe = lambda out: (events.append("rollout"), observe(out))
    with backend.running():
        events.clear()
        collect(0)
        collect(3)
    assert events == ["rollout", False, "rollout", True, False, "rollout", True]


def test_an_overlapped_run_learns_and_repeats_for_a_seed(train, backend):
    threads = (1, 2, 3) if backend == "fused" else (2, 2)
    runs = [train("overlap=true", f"backend={backend}", f"threads={count}") for count in threads]
    assert len({run.summary["weights_sha256"] for run in runs}) == 1
    assert runs[0].eval_return > 0.95
