"""Compiles a `Unit` with NVRTC, which needs no GPU, and caches the result on disk."""

import functools
import hashlib
import importlib
from contextlib import suppress
from typing import Any

from runner.devices.gpu.interface import GpuError, Unit
from runner.errors import first_line
from runner.extension import INCLUDE, cache_folder, source_digest

# Fast math would drop the NaN checks, and fused multiply-adds would make envs differ from the CPU.
_OPTIONS = ("--std=c++20", "--device-as-default-execution-space", "--fmad=false")
_digest = functools.cache(source_digest)


def binding(name: str) -> Any:
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise GpuError('cuda-bindings is not installed; `pip install ".[cuda]"` adds it') from None


def checked(returned: tuple[Any, ...]) -> Any:
    """Raises on a CUDA call's error status, or returns its other results."""
    status, *values = returned
    if int(status):
        raise GpuError(f"CUDA reports {status.name}")
    return values[0] if len(values) == 1 else values


def _options(unit: Unit, architecture: str) -> list[str]:
    return [
        *_OPTIONS,
        f"--gpu-architecture={architecture}",
        f"--include-path={INCLUDE}",
        *([f"--pre-include={unit.header}"] if unit.header else []),
        *(f"-D{define}" for define in unit.defines),
    ]


def build(unit: Unit, architecture: str) -> tuple[bytes, str]:
    """Returns the machine code and its PTX."""
    nvrtc, options = binding("nvrtc"), [o.encode() for o in _options(unit, architecture)]
    source = f'#include "gpu/{unit.name}.hpp"\n'.encode()
    program = checked(nvrtc.nvrtcCreateProgram(source, b"unit.cu", 0, [], []))

    def result(kind: str) -> bytes:
        data = bytearray(checked(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
        checked(getattr(nvrtc, f"nvrtcGet{kind}")(program, data))
        return bytes(data)

    try:
        if int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0]):
            lines = result("ProgramLog").decode(errors="replace").strip("\0\n").splitlines()
            first = next((line for line in lines if "error" in line), " ".join(lines))
            raise GpuError(f"NVRTC does not compile it ({first})")
        return result("CUBIN"), result("PTX").decode().rstrip("\0")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def version() -> str:
    try:
        return "{}.{}".format(*checked(binding("nvrtc").nvrtcVersion()))
    except (RuntimeError, OSError) as error:
        raise GpuError(f"NVRTC does not load ({first_line(error)})") from None


def machine_code(unit: Unit, architecture: str) -> bytes:
    """A cache file starts with its code's digest, so a damaged or half-written one is rebuilt."""
    key = (unit.name, unit.header_digest, _options(unit, architecture), version(), _digest(INCLUDE))
    path = cache_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.cubin"
    with suppress(OSError):
        if (cached := path.read_bytes())[:32] == hashlib.sha256(cached[32:]).digest():
            return cached[32:]
    code = build(unit, architecture)[0]
    with suppress(OSError):  # it is then compiled again next time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(code).digest() + code)
    return code
