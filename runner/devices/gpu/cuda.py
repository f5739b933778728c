"""The `Gpu` for NVIDIA. All calls to the CUDA driver, streams and graphs are here."""

import ctypes
import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from runner.devices.gpu import nvrtc
from runner.devices.gpu.interface import GpuError, Launcher, Unit
from runner.devices.gpu.nvrtc import checked

# Env kernels have few, long threads. Small blocks spread them over every multiprocessor.
_BLOCK = 64


class Cuda:
    def __init__(self, device: torch.device) -> None:
        if torch.version.hip:
            raise GpuError("the GPU kernels need an NVIDIA GPU")
        nvrtc.version()
        self.device, self._driver = device, nvrtc.binding("driver")
        self._architecture = "sm_{}{}".format(*torch.cuda.get_device_capability(device))
        self._side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    @functools.cache  # noqa: B019 - a Cuda lasts as long as the process
    def load(self, unit: Unit) -> Launcher:
        driver, code = self._driver, nvrtc.machine_code(unit, self._architecture)
        with torch.cuda.device(self.device):
            torch.cuda.synchronize()  # This makes torch's CUDA context current.
            module = checked(driver.cuModuleLoadData(code))

        @functools.cache
        def function(name: str) -> Any:
            return checked(driver.cuModuleGetFunction(module, name.encode()))

        def launch(name: str, threads: int, pointers: "ctypes.Array[ctypes.c_void_p]") -> None:
            shape = (-(-threads // _BLOCK), 1, 1, _BLOCK, 1, 1)
            with torch.cuda.device(self.device):
                stream = driver.CUstream(torch.cuda.current_stream().cuda_stream)
                arguments = ctypes.addressof(pointers)
                checked(driver.cuLaunchKernel(function(name), *shape, 0, stream, arguments, 0))

        return launch

    @contextmanager
    def side_stream(self) -> Iterator[None]:
        with torch.cuda.device(self.device):
            main = torch.cuda.current_stream()
            self._side.wait_stream(main)
            try:
                with torch.cuda.stream(self._side):
                    yield
            finally:
                main.wait_stream(self._side)

    def capture(self, run: Callable[[], None]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with ExitStack() as stack:
            if gc.isenabled():  # freeing an old graph in the middle would break the capture
                gc.disable()
                stack.callback(gc.enable)
            # This gives each graph its own cuBLAS workspace. A shared one would be freed together
            # with the first graph (pytorch issue 193402).
            (clear := torch._C._cuda_clearCublasWorkspaces)()
            stack.callback(clear)
            # Other threads, such as NCCL's watchdog, may use the GPU meanwhile.
            stack.enter_context(
                torch.cuda.graph(graph, stream=self._side, capture_error_mode="thread_local")
            )
            run()

        def replay() -> None:
            with torch.cuda.device(self.device):
                graph.replay()

        return replay
