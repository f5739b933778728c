"""A safetensors file with checksums, written and read a piece at a time.

The library's writer wants every tensor whole in the host's memory, and its reader maps the file. A
replay buffer may be gigabytes, on another device or another rank, and mostly zeros.
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import safetensors
import torch
from torch import Tensor

from runner.errors import DamageError, InputError
from runner.storage.run_folder import whole_file

PIECE_BYTES = 2**18  # small enough to stay in the cache, and to leave holes in a small buffer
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

Content = Iterable[tuple[str, Tensor]]  # each tensor's name with the bytes of each of its pieces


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


def pieces(tensor: Tensor) -> Iterator[Tensor]:
    """Views of at most `PIECE_BYTES`, in the order of the elements."""
    size = Entry.of(tensor).bytes
    if size > PIECE_BYTES:
        for rows in torch.split(tensor.detach(), max(1, PIECE_BYTES * len(tensor) // size)):
            yield from pieces(rows.squeeze(0))
    elif size:
        yield tensor.detach()


def bytes_of(piece: Tensor) -> Tensor:
    """On the host. It is a view where it can be."""
    return piece.cpu().contiguous().as_strided([piece.numel()], [1]).view(torch.uint8)


def room_for(piece: Tensor) -> Tensor:
    return torch.empty(Entry.of(piece).bytes, dtype=torch.uint8, device="cpu")


def fill(piece: Tensor, data: Tensor) -> None:
    """Zeros are not copied over zeros, so that memory which was never touched stays unused."""
    if piece.device.type != "cpu" or not (_blank(data) and _blank(bytes_of(piece))):
        piece.copy_(data.view(piece.dtype).view(piece.shape))


def _blank(data: Tensor) -> bool:
    return not data.numpy().max()


def in_file_order(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The widest first, which aligns each for a reader that maps the file."""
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
    content: Content | None = None,
) -> None:
    """With `content`, which must come in file order, `tensors` give only the shapes and dtypes."""
    tensors = in_file_order(tensors)
    if content is None:
        content = ((name, bytes_of(piece)) for name, t in tensors.items() for piece in pieces(t))
    entries = {name: Entry.of(tensor) for name, tensor in tensors.items()}
    checksums = dict.fromkeys(entries, 0)
    with whole_file(path) as file:
        file.seek(len(_header(entries, metadata, checksums)))
        for name, data in content:
            checksums[name] = zlib.crc32(data.numpy().data, checksums[name])
            if _blank(data):  # a hole, which most file systems do not store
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
            for name in parsed.offset_keys():
                view = parsed.get_slice(name)
                self.entries[name] = Entry(_DTYPES[view.get_dtype()], tuple(view.get_shape()))
                self._starts[name], at = at, at + self.entries[name].bytes

    def check_header(self) -> None:
        if self.metadata.get("checksum") != _header_checksum(self.entries, self.metadata):
            raise DamageError(f"{self._path} is damaged: its header fails its checksum.")

    @cached_property
    def _checksums(self) -> dict[str, str]:
        return dict(json.loads(self.metadata["tensor_checksums"]))

    def read(self, name: str, like: Tensor) -> Iterator[Tensor]:
        """The bytes for each piece of `like`. The checksum is tested after the last."""
        checksum = 0
        self._file.seek(self._starts[name])
        for piece in pieces(like):
            data = room_for(piece)
            self._file.readinto(data.numpy().data)  # type: ignore[attr-defined]
            checksum = zlib.crc32(data.numpy().data, checksum)
            yield data
        if f"{checksum:08x}" != self._checksums[name]:
            raise DamageError(f"{self._path} is damaged: {name} fails its checksum.")

    def tensor(self, name: str) -> Tensor:
        entry = self.entries[name]
        tensor = torch.empty(entry.shape, dtype=entry.dtype, device="cpu")
        for piece, data in zip(pieces(tensor), self.read(name, tensor), strict=True):
            fill(piece, data)
        return tensor

    def check_tensors(self) -> None:
        for name, entry in self.entries.items():
            without_memory = torch.zeros((), dtype=torch.uint8, device="cpu").expand(entry.bytes)
            for _ in self.read(name, without_memory):
                pass


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    """Whatever is wrong with the file's content, in the block too, becomes a `DamageError`."""
    try:
        with path.open("rb") as file:
            yield Reader(path, file)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (OSError, safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise DamageError(f"{path} is damaged, or is no checkpoint ({error}).") from None
