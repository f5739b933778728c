"""Emulates the faults that other platforms and their libraries have."""

from multiprocessing import Pipe, connection

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from runner.errors import InputError, RunnerError
from runner.launch import workers
from runner.replay.sum_tree import SumTree, level_sizes
from runner.storage.output_file import Destination
from runner.storage.run_folder import require_writable


def test_the_sum_tree_works_where_a_scatter_into_an_offset_view_does_nothing():
    class OldMps(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls):
            return False

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if "scatter" in function.__name__ and args[0].storage_offset():
                return args[0]
            return function(*args, **kwargs or {})

    tree, leaves = SumTree(torch.zeros(sum(level_sizes(1000))), 1000), torch.tensor([3, 500, 999])
    with OldMps():
        tree.write(leaves, torch.ones(3), torch.ones(3, dtype=torch.bool))
        assert tree.find(torch.tensor([0.5, 1.5, 2.5])).tolist() == leaves.tolist()


@pytest.mark.parametrize(
    "broken", ["torch._C._current_autograd_node", "runner.engine.traced.compiled"]
)
def test_a_torch_whose_internals_have_changed_trains_without_the_engine(train, monkeypatch, broken):
    monkeypatch.setattr(broken, lambda a_new_argument: None)
    summary = train("total_steps=2048", "eval.episodes=4").summary
    assert summary["status"] == "finished"
    assert any("the gradient step runs in torch" in note for note in summary["notices"])


def test_any_number_of_workers_is_awaited_within_windows_limit(monkeypatch):
    def wait(handles, seconds, original=connection.wait):
        assert len(handles) <= 63
        return original(handles, seconds)

    monkeypatch.setattr(connection, "wait", wait)
    ours, theirs = zip(*(Pipe() for _ in range(130)), strict=True)
    assert workers._ready([*ours], 0.01) == []
    theirs[0].send(1), theirs[129].send(1)
    assert workers._ready([*ours], 60) == [ours[0], ours[129]]


def test_a_folder_that_an_acl_protects_is_refused_after_one_try(tmp_path, monkeypatch):
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr("pathlib.Path.mkdir", refuse)
    monkeypatch.setattr("tempfile._get_candidate_names", lambda: pytest.fail("it would retry"))
    with pytest.raises(InputError, match="Access is denied"):
        require_writable(tmp_path, "")
    assert len(tries) == 1
    with (
        pytest.raises(RunnerError, match="Access is denied"),
        Destination(tmp_path / "a.c", False).writing(),
    ):
        pass
