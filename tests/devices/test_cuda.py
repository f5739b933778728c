"""These need a CUDA GPU, and skip without."""

import math

import pytest
import torch

from runner.backends.gpu import verify
from runner.devices.gpu.interface import find_gpu
from runner.extension import native
from tests.building import make_envs
from tests.devices.gpu_checks import *  # noqa: F403
from tests.storage.folders import records

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture
def gpu():
    return find_gpu(torch.device("cuda:0"))


@pytest.mark.parametrize("name", native.env_names())
def test_each_env_steps_as_on_the_cpu(gpu, name):
    verify.envs(make_envs(name, 1).config, gpu)


def test_rainbow_in_bf16_stays_finite_for_five_thousand_replays(train, gpu):
    steps = ("total_steps=10400", "algo.updates_per_step=0.5", "algo.learning_starts=0")
    result = train("env=cartpole", "algo=rainbow", "precision=bf16", f"device={gpu.device}", *steps)
    assert (result.summary["precision"], result.summary["backend"]) == ("bf16", "fused")
    assert records(result.run_dir)[-1]["updates"] > 5010
    assert all(math.isfinite(record.get("loss", 0)) for record in records(result.run_dir))


def test_the_default_command_solves_breakout_there(train, gpu):
    summary = train("env=breakout", f"device={gpu.device}").summary
    assert (summary["backend"], summary["solved"]) == ("fused", True)
