"""The choice of devices, on made-up machines."""

from dataclasses import replace

import pytest

from runner.devices.machine import Machine
from runner.devices.placement import candidates, choose
from runner.devices.ranks import Ranks, launched_ranks
from runner.errors import InputError


def machine(system, faults):
    return Machine(system, tuple(faults), faults.__getitem__, has_nccl=system == "Linux")


MACHINES = {
    "no GPU": machine("Linux", {}),
    "one GPU": machine("Linux", {"cuda:0": None}),
    "two GPUs": machine("Linux", {"cuda:0": None, "cuda:1": None}),
    "first GPU fails": machine("Linux", {"cuda:0": "ECC error", "cuda:1": None}),
    "Mac": machine("Darwin", {"mps": None}),
    "MPS fails": machine("Darwin", {"mps": "out of memory"}),
    "Windows": machine("Windows", {"cuda:0": None, "cuda:1": None}),
}
RANKS = {
    "alone": Ranks(),
    "1 of 2": Ranks(0, 2, 0, 2),
    "2 of 2": Ranks(1, 2, 1, 2),
    "2nd node": Ranks(1, 2, 0, 1),
}
DEVICES = ("auto", "gpu", "cuda", "cuda:0", "cuda:1", "mps", "cpu")

# What each name in DEVICES gives the learner; "-" is an error. A number is that CUDA GPU.
LEARNERS = {
    "no GPU": {"any": "cpu - - - - - cpu"},
    "one GPU": {"any": "0 0 0 0 - - cpu"},
    "two GPUs": {"any": "0 0 0 0 1 - cpu", "2 of 2": "1 1 1 0 1 - cpu"},
    "first GPU fails": {
        "any": "1 1 - - 1 - cpu",
        "1 of 2": "cpu - - - 1 - cpu",
        "2 of 2": "1 1 1 - 1 - cpu",
    },
    "Mac": {"any": "mps mps - - - mps cpu"},
    "MPS fails": {"any": "cpu - - - - - cpu"},
    "Windows": {"any": "0 0 0 0 1 - cpu", "2 of 2": "1 1 1 0 1 - cpu"},
}


def named(name, ranks, device):
    cell = LEARNERS[name].get(ranks, LEARNERS[name]["any"]).split()[DEVICES.index(device)]
    return None if cell == "-" else f"cuda:{cell}" if cell.isdigit() else cell


def expected_actor(name, ranks, inference_device, learner):
    if inference_device in ("auto", "gpu") and learner.startswith("cuda"):
        spare = name in ("two GPUs", "Windows") and ranks == "alone"
        return {"cuda:0": "cuda:1", "cuda:1": "cuda:0"}[learner] if spare else learner
    return "cpu" if inference_device == "auto" else named(name, ranks, inference_device)


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize("name", MACHINES)
def test_every_value_of_both_keys(name, ranks):
    for device in DEVICES:
        for inference_device in DEVICES:
            arguments = (MACHINES[name], device, inference_device, RANKS[ranks])
            learner = named(name, ranks, device)
            actor = learner and expected_actor(name, ranks, inference_device, learner)
            if actor is None:
                with pytest.raises(
                    InputError, match=r"does not work here \(.+\)\. These do: .*cpu"
                ):
                    choose(*arguments)
            else:
                placement = choose(*arguments)
                assert (placement.learner, placement.actor) == (learner, actor), arguments


@pytest.mark.parametrize(
    ("name", "device", "collective", "shared"),
    [
        ("two GPUs", "auto", "nccl", False),
        ("two GPUs", "cuda", "nccl", False),
        ("two GPUs", "cpu", "gloo", False),
        ("two GPUs", "cuda:1", "gloo", True),
        ("one GPU", "auto", "gloo", True),
        ("Windows", "auto", "gloo", False),
        ("Mac", "auto", "gloo", False),
        ("no GPU", "auto", "gloo", False),
    ],
)
def test_nccl_is_for_ranks_with_a_cuda_gpu_each_on_linux(name, device, collective, shared):
    placement = choose(MACHINES[name], device, "auto", RANKS["2 of 2"])
    assert placement.collective == collective
    assert any("share a GPU" in notice for notice in placement.notices) == shared


def test_a_named_device_that_fails_is_an_error_with_the_reason_and_those_that_work():
    with pytest.raises(
        InputError, match=r"cuda:0 does not work here \(ECC error\). These do: cuda:1, cpu"
    ):
        choose(MACHINES["first GPU fails"], "cuda:0", "auto")


def test_only_the_devices_that_are_needed_are_probed():
    probed = []
    many = Machine("Linux", tuple(f"cuda:{index}" for index in range(8)), probed.append)
    choose(many, "cpu", "auto")
    assert probed == []
    choose(many, "auto", "auto", Ranks(5, 8, 5, 8))
    assert probed == ["cuda:5"]


@pytest.mark.parametrize(
    ("name", "inference_device", "pairs"),
    [
        ("no GPU", "auto", ["cpu cpu"]),
        ("MPS fails", "auto", ["cpu cpu"]),
        ("Mac", "auto", ["mps cpu", "cpu cpu"]),
        ("two GPUs", "auto", ["cuda:0 cuda:1", "cuda:0 cpu", "cpu cpu"]),
        ("one GPU", "gpu", ["cuda:0 cuda:0", "cpu cuda:0"]),
    ],
)
def test_fastest_times_each_kind_of_device_that_works(name, inference_device, pairs):
    found = candidates(MACHINES[name], inference_device)
    assert [f"{placement.learner} {placement.actor}" for placement in found] == pairs


def test_ranks_come_from_torchruns_variables():
    variables = {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "4"}
    assert launched_ranks(variables) == Ranks(5, 8, 1, 4)
    assert launched_ranks({}) == launched_ranks({"WORLD_SIZE": "1"}) == Ranks()
    for wrong in ({"WORLD_SIZE": "2"}, variables | {"RANK": "8"}):
        with pytest.raises(InputError, match="torchrun"):
            launched_ranks(wrong)


def test_a_second_gpu_is_used_only_if_copies_reach_it():
    broken = replace(MACHINES["two GPUs"], copy_fault=lambda *_: "a copy gives zeros")
    placement = choose(broken, "auto", "auto")
    assert (placement.learner, placement.actor) == ("cuda:0", "cuda:0")
    assert placement.notices == ("the actor does not use cuda:1, because a copy gives zeros",)
    with pytest.raises(InputError, match="inference_device=cuda:1 does not work: a copy gives"):
        choose(broken, "auto", "cuda:1")
