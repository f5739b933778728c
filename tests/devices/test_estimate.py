"""What `device=auto` and `threads=auto` choose, on made-up machines."""

import pytest
from torch import nn

from runner.bench.measure import config_of
from runner.devices.limits import fast_cores
from runner.devices.machine import Machine
from runner.envs.actions import Actions
from runner.envs.batch import Spaces
from runner.envs.observations import Field, Observations
from runner.notices import ignore_note
from runner.policies.check_network import check_network
from runner.training import hardware_options
from runner.training.preflight import make_plan
from tests.marks import mostly_long

LARGE_CNN = "env=minatar_breakout policy=cnn policy.convolutions=[[128,3,1],[128,3,1]]"


def chosen(monkeypatch, words, gpus=(), cores=2, fast=None):
    machine = Machine("Linux", gpus, lambda _: None)
    monkeypatch.setattr(hardware_options, "this_machine", lambda: machine)
    monkeypatch.setattr(hardware_options, "usable_cores", lambda: cores)
    monkeypatch.setattr(hardware_options, "fast_cores", lambda: fast or cores)
    monkeypatch.setattr("runner.devices.compute.Compute.free_memory", lambda _: None)
    return make_plan(config_of(*words.split()), ignore_note).options[0]


@pytest.mark.parametrize("gpu", mostly_long(["cuda:0", "mps"]))
@pytest.mark.parametrize("cores", [1, 8])
def test_small_runs_stay_on_the_cpu_and_a_large_cnn_goes_to_the_gpu(monkeypatch, gpu, cores):
    for words in ("env=breakout", "env=cartpole algo=dqn", "env=gym env.id=CartPole-v1"):
        assert chosen(monkeypatch, words, (gpu,), cores).learner.on_host
    wide = f"{LARGE_CNN} policy.hidden_size=1024"
    assert str(chosen(monkeypatch, wide, (gpu,), min(cores, 4)).learner.device) == gpu
    assert str(chosen(monkeypatch, "env=breakout device=gpu", (gpu,)).learner.device) == gpu


def test_a_small_run_leaves_most_of_64_cores_and_all_slow_ones_alone(monkeypatch):
    assert 2 < chosen(monkeypatch, "env=breakout", cores=64).threads <= 8
    assert chosen(monkeypatch, "env=breakout", cores=12, fast=2).threads == 2
    for words in (LARGE_CNN, "env=gym env.id=CartPole-v1", "env=breakout threads=64"):
        assert chosen(monkeypatch, words, cores=64, fast=8).threads == 64


def test_cores_with_a_much_lower_clock_are_slow(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    for number, clock in enumerate([5_200_000, 5_000_000, 3_900_000, 3_900_000, 3_900_000]):
        (folder := tmp_path / f"sys/devices/system/cpu/cpu{number}/cpufreq").mkdir(parents=True)
        (folder / "cpuinfo_max_freq").write_text(f"{clock}\n")
    assert fast_cores(tmp_path) == 2


def test_a_users_convolution_counts_once_for_each_pixel():
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = nn.Conv2d(2, 8, 3)

        def forward(self, rows):
            features = self.convolution(rows.view(-1, 2, 10, 10)).flatten(1)
            return features[:, :3], features[:, 3]

    spaces = Spaces(Observations((Field((2, 10, 10)),)), Actions((), (3,)))
    assert check_network(Network(), spaces).forward == 8 * 8 * 8 * (2 * 3 * 3)
