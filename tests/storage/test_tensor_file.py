import pytest
import safetensors
import torch

from runner.errors import DamageError
from runner.storage import tensor_file
from tests.storage.folders import flip_bit


def awkward_tensors():
    numbers = torch.arange(2 * 3 * 14).view(2, 3, 14)
    return {
        "bytes": numbers.to(torch.uint8)[0, 0, :7],
        "permuted": numbers.float().permute(2, 0, 1),
        "bfloat16": numbers.bfloat16(),
        "flags": numbers % 3 == 0,
        "scalar": numbers[1, 1, 1],
        "one of a column": numbers[:1, 0, 1],
        "empty": torch.zeros(2, 0),
        "zeros at the end of the file": torch.zeros(300, dtype=torch.uint8),
        "zeros between": torch.cat([torch.ones(9), torch.zeros(200), -torch.zeros(99)]).double(),
    }


@pytest.mark.parametrize("chunk_bytes", [24, 2**22])
def test_both_the_library_and_our_reader_read_back_what_was_written(
    tmp_path, monkeypatch, chunk_bytes
):
    monkeypatch.setattr(tensor_file, "CHUNK_BYTES", chunk_bytes)
    tensors, path = awkward_tensors(), tmp_path / "file"
    tensor_file.write(path, tensors, {"note": "é"})
    with safetensors.safe_open(path, "pt") as theirs, tensor_file.opened(path) as ours:
        ours.check_header()
        ours.check_tensors()
        assert theirs.metadata()["note"] == ours.metadata["note"] == "é"
        for name, tensor in tensors.items():
            live = torch.ones_like(tensor)  # with its strides
            for chunk, data in zip(tensor_file.chunks(live), ours.read(name, live), strict=True):
                assert len(data) <= chunk_bytes
                tensor_file.fill(chunk, data)
            for found in (theirs.get_tensor(name), ours.tensor(name), live):
                torch.testing.assert_close(found, tensor, rtol=0, atol=0)
        assert ours.tensor("zeros between")[-1].signbit()


def test_a_flipped_bit_anywhere_and_any_truncation_are_found(tmp_path):
    def check():
        with pytest.raises(DamageError, match="file is damaged"), tensor_file.opened(path) as file:
            file.check_header()
            file.check_tensors()

    path = tmp_path / "file"
    tensor_file.write(path, {"a": torch.ones(2, 1), "b": torch.zeros(3)}, {"step": "12"})
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole)
        flip_bit(path, at, at % 8)
        check()
        path.write_bytes(whole[:at])
        check()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def content():
        yield "a", torch.ones(4, dtype=torch.uint8)
        raise OSError("the disk is full")

    (path := tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"):
        tensor_file.write(path, {"a": torch.ones(2)}, {}, content())
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]
