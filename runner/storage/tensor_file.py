"""Writes and reads a safetensors file in chunks, with checksums.

The library needs every tensor whole in host memory. But a replay buffer may take gigabytes, be on
another device or rank, and hold mostly zeros.
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import safetensors
import torch
from torch import Tensor

from runner.errors import DamageError, InputError
from runner.storage.run_folder import atomic_file

CHUNK_BYTES = 2**18  # small enough to stay in the cache, and to leave holes in a small buffer
_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U64": torch.uint64,
    "U32": torch.uint32,
    "U16": torch.uint16,
    "U8": torch.uint8,
    "BOOL": torch.bool,
    "C64": torch.complex64,
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


@dataclass(frozen=True)
class Entry:
    dtype: torch.dtype
    shape: tuple[int, ...]

    @staticmethod
    def of(tensor: Tensor) -> "Entry":
        return Entry(tensor.dtype, tuple(tensor.shape))

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')} {[*self.shape]}"


def chunks(tensor: Tensor) -> Iterator[Tensor]:
    """Yields views of at most `CHUNK_BYTES`, in row-major order."""
    size = tensor.nbytes
    if size > CHUNK_BYTES:
        for rows in torch.split(tensor.detach(), max(1, CHUNK_BYTES * len(tensor) // size)):
            yield from chunks(rows.squeeze(0))
    elif size:
        yield tensor.detach()


def bytes_of(chunk: Tensor) -> Tensor:
    return chunk.cpu().contiguous().as_strided([chunk.numel()], [1]).view(torch.uint8)


def empty_bytes(chunk: Tensor) -> Tensor:
    return torch.empty(chunk.nbytes, dtype=torch.uint8, device="cpu")


def fill(chunk: Tensor, data: Tensor) -> None:
    """Skips copying zeros over zeros, so that untouched memory stays unallocated."""
    if chunk.device.type != "cpu" or not (_all_zero(data) and _all_zero(bytes_of(chunk))):
        chunk.copy_(data.view(chunk.dtype).view(chunk.shape))


def _all_zero(data: Tensor) -> bool:
    return not data.numpy().max()


def in_file_order(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Puts the widest dtypes first, which aligns every tensor in the file."""
    return dict(sorted(tensors.items(), key=lambda item: (-item[1].element_size(), item[0])))


def _header_checksum(entries: Mapping[str, Entry], metadata: Mapping[str, str]) -> str:
    described = {name: [_CODES[entry.dtype], entry.shape] for name, entry in entries.items()}
    rest = {key: text for key, text in metadata.items() if key != "checksum"}
    return f"{zlib.crc32(json.dumps([described, rest], sort_keys=True).encode()):08x}"


def _header(
    entries: Mapping[str, Entry], metadata: Mapping[str, str], checksums: Mapping[str, int]
) -> bytes:
    """Its length does not depend on the checksums, so it can be written last."""
    sums = json.dumps({name: f"{checksum:08x}" for name, checksum in checksums.items()})
    metadata = {**metadata, "tensor_checksums": sums}
    header: dict[str, object] = {
        "__metadata__": metadata | {"checksum": _header_checksum(entries, metadata)}
    }
    end = 0
    for name, entry in entries.items():
        place = [end, end := end + entry.bytes]
        header[name] = {"dtype": _CODES[entry.dtype], "shape": entry.shape, "data_offsets": place}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def write(
    path: Path,
    tensors: Mapping[str, Tensor],
    metadata: Mapping[str, str],
    content: Iterable[tuple[str, Tensor]] | None = None,
) -> None:
    """`content` may supply the data as (name, bytes of a chunk), in file order."""
    tensors = in_file_order(tensors)
    if content is None:
        content = ((name, bytes_of(chunk)) for name, t in tensors.items() for chunk in chunks(t))
    entries = {name: Entry.of(tensor) for name, tensor in tensors.items()}
    checksums = dict.fromkeys(entries, 0)
    path.parent.mkdir(exist_ok=True)
    with atomic_file(path) as file:
        file.seek(len(_header(entries, metadata, checksums)))
        for name, data in content:
            checksums[name] = zlib.crc32(data.numpy().data, checksums[name])
            if _all_zero(data):  # a hole, which most file systems do not store
                file.seek(len(data), 1)
            else:
                file.write(data.numpy().data)
        file.truncate()
        file.seek(0)
        file.write(_header(entries, metadata, checksums))


class Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self.entries: dict[str, Entry] = {}
        self._starts: dict[str, int] = {}
        at = 8 + int.from_bytes(file.read(8), "little")
        # The library checks that the entries fill the file exactly.
        with safetensors.safe_open(path, "numpy") as parsed:
            self.metadata: dict[str, str] = parsed.metadata() or {}
            self._checksums = json.loads(self.metadata.get("tensor_checksums", "{}"))
            for name in parsed.offset_keys():
                view = parsed.get_slice(name)
                self.entries[name] = Entry(_DTYPES[view.get_dtype()], tuple(view.get_shape()))
                self._starts[name], at = at, at + self.entries[name].bytes

    def check_header(self) -> None:
        if self.metadata.get("checksum") != _header_checksum(self.entries, self.metadata):
            raise DamageError(f"{self._path} is damaged: its header fails its checksum.")

    def read(self, name: str, like: Tensor) -> Iterator[Tensor]:
        """Yields the bytes for each chunk of `like`, and then verifies the checksum."""
        checksum = 0
        self._file.seek(self._starts[name])
        for chunk in chunks(like):
            data = empty_bytes(chunk)
            self._file.readinto(data.numpy().data)  # type: ignore[attr-defined]
            checksum = zlib.crc32(data.numpy().data, checksum)
            yield data
        if f"{checksum:08x}" != self._checksums[name]:
            raise DamageError(f"{self._path} is damaged: {name} fails its checksum.")

    def tensor(self, name: str) -> Tensor:
        entry = self.entries[name]
        tensor = torch.empty(entry.shape, dtype=entry.dtype, device="cpu")
        for chunk, data in zip(chunks(tensor), self.read(name, tensor), strict=True):
            fill(chunk, data)
        return tensor

    def check_tensors(self) -> None:
        for name, entry in self.entries.items():
            without_memory = torch.zeros((), dtype=torch.uint8, device="cpu").expand(entry.bytes)
            for _ in self.read(name, without_memory):
                pass


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    """Turns any error about the file's content, also inside the block, into a `DamageError`."""
    try:
        with path.open("rb") as file:
            yield Reader(path, file)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (OSError, safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise DamageError(f"{path} is damaged, or is no checkpoint ({error}).") from None
