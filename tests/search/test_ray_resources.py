"""What each Ray worker reserves, on a stand-in for a cluster."""

import sys
from types import SimpleNamespace

import pytest

from runner.config.compose import compose_tree
from runner.notices import ignore_note
from runner.search.ray_workers import RayWorkers


@pytest.mark.parametrize(
    ("words", "gpus", "description"),
    [
        ([], 2, "8 Ray workers with 1 thread"),
        (["policy.hidden_size=1024"], 2, "2 Ray workers with 1 thread and a GPU"),
        (["policy.hidden_size=1024"], 0, "8 Ray workers with 1 thread"),
        (["policy.hidden_size=1024", "device=cpu"], 2, "8 Ray workers with 1 thread"),
        (["device=fastest"], 2, "2 Ray workers with 1 thread and a GPU"),
        (["device=gpu"], 0, "1 Ray worker with 1 thread and a GPU"),
        (["device=cpu", "inference_device=gpu"], 2, "2 Ray workers with 1 thread and a GPU"),
    ],
)
def test_a_worker_reserves_a_gpu_only_if_trials_would_use_it(monkeypatch, words, gpus, description):
    ray = SimpleNamespace(
        is_initialized=lambda: True,
        cluster_resources=lambda: {"CPU": 8, "GPU": gpus},
        remote=lambda **needs: lambda actor: actor,
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    tree = compose_tree(["env=cartpole", *words])
    assert RayWorkers("auto", "auto", "auto", tree, ignore_note).description == description
