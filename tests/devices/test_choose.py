import pytest
import torch

from runner.devices import choose
from runner.devices.probe import probe
from runner.errors import InputError


def pretend(monkeypatch, faults):
    monkeypatch.setattr(choose, "_accelerators", lambda: list(faults))
    monkeypatch.setattr(choose, "probe", lambda device: faults[str(device)])


@pytest.mark.parametrize(
    ("faults", "chosen", "notices"),
    [
        ({}, "cpu", 0),
        ({"cuda:0": None, "mps": None}, "cuda:0", 0),
        ({"cuda:0": "no driver", "mps": None}, "mps", 1),
        ({"mps": "out of memory"}, "cpu", 1),
    ],
)
def test_auto_is_the_first_device_that_works(monkeypatch, faults, chosen, notices):
    pretend(monkeypatch, faults)
    said = []
    assert str(choose.choose_device("auto", said.append)) == chosen
    assert len(said) == notices


def test_a_named_device_that_does_not_work_is_an_error_that_lists_those_that_do(monkeypatch):
    pretend(monkeypatch, {"cuda:0": None})
    with pytest.raises(InputError, match="These do: cuda:0, cpu"):
        choose.choose_device("cuda:3", print)


def test_the_probe_passes_the_cpu_and_fails_a_device_that_computes_nothing():
    assert probe(torch.device("cpu")) is None
    assert "meta" in probe(torch.device("meta"))
