"""Runs that share a process, or a parent process, do not disturb each other."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import runner
from runner.devices.cpu import torch_threads
from runner.devices.global_state import seeded
from tests.storage.folders import FORMAT_1, SMALL
from tests.training.networks import with_network

forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")


def torch_state():
    return torch.get_rng_state().tolist(), torch.get_default_dtype(), torch.get_num_threads()


@pytest.fixture
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_runs_in_two_threads_interleave_and_give_the_weights_that_they_give_alone(
    train, float64_by_default
):
    before, order, started = torch_state(), [], threading.Event()
    words = (*with_network("Dropout"), "backend=torch", "total_steps=1024", "log.interval=1")

    def train_seed(seed):
        def note(record, policy):
            order.append(seed)
            started.set()
            # The second run needs several turns to start, and does other work between them.
            if 2 not in order:
                wait_until_a_thread_is_queued()

        return train(*words, f"seed={seed}", callback=note).summary["weights_sha256"]

    alone = [train(*words, f"seed={seed}").summary["weights_sha256"] for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(train_seed, 1)
        assert started.wait(60)
        second = pool.submit(train_seed, 2)
        assert [first.result(), second.result()] == alone
    assert order != sorted(order)
    assert torch_state() == before


def wait_until_a_thread_is_queued():
    for _ in range(6000):
        if runner.devices.global_state._turn.queue.locked():
            return
        threading.Event().wait(0.01)


def test_a_policy_loads_in_another_thread_while_a_run_trains(train):
    with ThreadPoolExecutor(1) as pool:
        loading = []

        def stop_once_loaded(record, policy):
            loading[:] = loading or [pool.submit(runner.load, FORMAT_1)]
            return loading[0].done()

        words = ("total_steps=1e12", "log.interval=1", "stop.after_seconds=60")
        result = train(*SMALL, *words, callback=stop_once_loaded)
    assert result.summary["ended_by"] == "callback"
    assert loading[0].result().act([0] * 5) in range(4)


def test_a_run_ignores_and_keeps_the_callers_torch_state(train, backend):
    words = (*SMALL, "total_steps=1", f"backend={backend}")
    expected = train(*words).summary["weights_sha256"]
    torch.manual_seed(123)
    torch.set_default_dtype(torch.float64)
    try:
        before = torch_state()
        with torch.inference_mode(), torch.device("meta"):
            assert train(*words).summary["weights_sha256"] == expected
        assert torch_state() == before
    finally:
        torch.set_default_dtype(torch.float32)


def in_forked_child(work):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@forks
def test_a_forked_child_trains_on_two_threads_after_its_parent_did(train, tmp_path):
    def weights(name):
        words = ("backend=torch", "threads=2", "total_steps=1", "policy.hidden_size=256")
        folder = f"hydra.run.dir={tmp_path / name}"
        return train(*words, "eval.episodes=0", folder).summary["weights_sha256"]

    expected = weights("parent")
    with torch_threads(2):
        torch.ones(2**20).sum()  # the program's own use of torch's threads counts too
    assert in_forked_child(lambda: weights("child")) == expected


@forks
def test_a_child_that_is_forked_during_another_threads_run_does_not_wait_for_it():
    def draw():
        with seeded(1):
            return torch.rand(1).item()

    with ThreadPoolExecutor(1) as pool:
        expected, block = draw(), seeded(2)
        pool.submit(block.__enter__).result()
        try:
            assert in_forked_child(draw) == expected
        finally:
            pool.submit(block.__exit__, None, None, None).result()
