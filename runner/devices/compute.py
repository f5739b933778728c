"""Sets how torch computes on one device: its precision, compilation and global state."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from runner.devices.cpu import cpu_name
from runner.devices.padding import Padded
from runner.devices.probe import probe
from runner.errors import first_line

Precision = Literal["float32", "tf32", "bf16"]
Returned = TypeVar("Returned")


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Runs the block in float32 on the CPU, with autograd, whatever the caller has set."""
    with ExitStack() as undo:
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        undo.enter_context(torch.inference_mode(False))
        if torch.get_default_device().type != "cpu":
            undo.enter_context(torch.device("cpu"))
        yield


def usable_precision(
    device: torch.device, wanted: Precision, notice: Callable[[str], None]
) -> Precision:
    if wanted == "float32":
        return wanted
    if device.type == "cuda" and not torch.version.hip:
        old = torch.cuda.get_device_capability(device) < (8, 0)
        obstacle = "it needs compute capability 8.0" if old else None
    else:
        obstacle = "it is for NVIDIA GPUs alone" if wanted == "tf32" else None
    if wanted == "bf16":
        obstacle = obstacle or probe(device, bf16=True)
    if obstacle:
        notice(f"{device} computes in float32, and not in {wanted}: {obstacle}")
    return "float32" if obstacle else wanted


def _unless_dead(clean_up: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # The error that ended the run says more.
        clean_up()


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: Precision = "float32"
    compile: bool = False
    padded: bool = False  # for tensor cores

    @property
    def on_host(self) -> bool:
        return self.device.type == "cpu"

    def model(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return cpu_name() if self.on_host else self.device.type

    def forward(self, module: nn.Module, *inputs: Any, **named: Any) -> tuple[Tensor, ...]:
        """Only the module runs in bf16. Its outputs, and so the loss, stay float32."""
        with Padded() if self.padded else nullcontext():
            if self.precision != "bf16":
                return tuple(module(*inputs, **named))
            with torch.autocast(self.device.type, torch.bfloat16):
                return tuple(output.float() for output in module(*inputs, **named))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Sets torch's global state for this device, and restores it afterwards."""
        with ExitStack() as undo:
            if self.device.type == "cuda":
                undo.callback(_unless_dead, torch.cuda.empty_cache)  # for a multirun's next job
                undo.enter_context(torch.cuda.device(self.device))
                cudnn: Any = torch.backends.cudnn  # which would use TF32 by default
                for library in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
                    undo.callback(setattr, library, "fp32_precision", library.fp32_precision)
                    library.fp32_precision = "tf32" if self.precision == "tf32" else "ieee"
                torch.cuda.reset_peak_memory_stats(self.device)
            elif self.device.type == "mps":
                undo.callback(torch.mps.empty_cache)
            if self.device.type in ("cuda", "mps"):  # Dropout draws from the device's generator.
                module = torch.get_device_module(self.device)
                generator = torch.Generator(self.device).manual_seed(torch.initial_seed())
                undo.callback(module.set_rng_state, module.get_rng_state(self.device), self.device)
                module.set_rng_state(generator.get_state(), self.device)
            yield

    def wait(self) -> None:
        if not self.on_host:
            torch.zeros((), device=self.device).item()

    def is_dead(self) -> bool:
        """After an illegal memory access, every later call on a CUDA context fails."""
        try:
            self.wait()
        except RuntimeError:
            return True
        return False

    def used_memory(self) -> int | None:
        """Returns CUDA's peak bytes, or the bytes that MPS holds now."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        return torch.mps.driver_allocated_memory() if self.device.type == "mps" else None

    def free_memory(self) -> int | None:
        return torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else None


PLAIN = Compute(torch.device("cpu"))


def compiled(
    function: Callable[..., Returned],
    compute: Compute,
    notice: Callable[[str], None],
    backward: Callable[[Returned], object] = lambda _: None,
) -> Callable[..., Returned]:
    """Runs `function` under torch.compile if `compile=true`, and eagerly if compiling fails.

    `backward` runs on its results. Torch compiles a backward pass lazily, so that may fail too.
    """
    wanted, compile_once = compute.compile, cache(lambda: torch.compile(function))

    def run(*inputs: Tensor) -> Returned:
        nonlocal wanted
        if wanted:
            try:
                backward(results := compile_once()(*inputs))
                return results
            except Exception as error:  # an error in the function itself is raised again below
                wanted = False
                notice(f"continuing without torch.compile, which failed: {first_line(error)}")
        backward(results := function(*inputs))
        return results

    return run
