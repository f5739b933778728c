"""Compiles a unit with NVRTC, which needs no GPU, and keeps the result on disk."""

import functools
import hashlib
import importlib
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.devices.gpu.unit import GpuError, Unit
from runner.errors import first_line
from runner.extension import INCLUDE, cache_folder, source_digest

# No fast math, which would drop the checks for NaN. No contraction, so that an env plays the
# CPU's game.
_OPTIONS = ("--std=c++20", "--device-as-default-execution-space", "--fmad=false")


def binding(name: str) -> Any:
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise GpuError('cuda-bindings is not installed; `pip install ".[cuda]"` adds it') from None


def checked(returned: tuple[Any, ...]) -> Any:
    """What a function of the binding gives after its status."""
    status, *values = returned
    if int(status):
        raise GpuError(f"CUDA reports {status.name}")
    return values[0] if len(values) == 1 else values


@functools.cache
def _our_sources() -> str:
    return source_digest(INCLUDE)


def _options(unit: Unit, architecture: str) -> list[str]:
    return [
        *_OPTIONS,
        f"--gpu-architecture={architecture}",
        f"--include-path={INCLUDE}",
        *([f"--pre-include={unit.first}"] if unit.first else []),
        *(f"-D{define}" for define in unit.defines),
    ]


def build(unit: Unit, architecture: str) -> tuple[bytes, str]:
    """The machine code, and the PTX that it was made from."""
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
    """A cached file is its digest and then the code, so that a damaged one is built again."""
    made_of = (
        unit.name,
        unit.first_digest,
        _options(unit, architecture),
        version(),
        _our_sources(),
    )
    path = cache_folder() / f"{hashlib.sha256(repr(made_of).encode()).hexdigest()[:32]}.cubin"
    with suppress(OSError):
        if (kept := path.read_bytes())[:32] == hashlib.sha256(kept[32:]).digest():
            return kept[32:]
    code = build(unit, architecture)[0]
    with suppress(OSError):  # it is then compiled again next time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "code").write_bytes(hashlib.sha256(code).digest() + code)
            Path(folder, "code").replace(path)  # whole, for runs that start together
    return code
