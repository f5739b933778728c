"""A `Gpu` on the CPU: the host's compiler builds the kernels, and a loop runs their threads.

It takes the same arguments as the CUDA driver. Its graphs need the simulated device.
"""

import ctypes
import functools
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

from runner.devices.gpu.interface import GpuError
from runner.devices.gpu.launch import signatures
from runner.extension import INCLUDE
from tests.devices import simulated

# Backwards, and on to the end of a block, so that a kernel can rely on neither order nor count.
_LOOP = """
template <class... P, __SIZE_TYPE__... I>
static void call(void (*kernel)(P...), void** arguments, std::index_sequence<I...>) {
  kernel(*static_cast<P*>(arguments[I])...);
}
template <class... P>
static void loop(void (*kernel)(P...), long long threads, void** arguments) {
  auto& thread = runner::gpu::host_thread;
  for (thread = runner::round_up(threads, 64) - 1; thread >= 0; --thread)
    call(kernel, arguments, std::index_sequence_for<P...>());
}
"""


@functools.cache
def _library(unit, edit):
    text = unit.path.read_text()
    assert edit[0] in text or not edit[0]
    entries = (
        f'extern "C" __attribute__((visibility("default"))) void launch_{name}'
        f"(long long n, void** a) {{ loop(runner::gpu::{name}, n, a); }}"
        for name in signatures(unit.path)
    )
    flags = ["-std=c++20", "-ffp-contract=off", "-fvisibility=hidden", "-shared", "-fPIC"]
    flags += ["-Wall", "-Wextra", "-Werror", "-I", INCLUDE, *(f"-D{d}" for d in unit.defines)]
    flags += ["-include", unit.header] if unit.header else []
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "unit.cpp"), Path(folder, "unit.so")
        source.write_text("\n".join(["#include <utility>", text.replace(*edit), _LOOP, *entries]))
        done = subprocess.run(
            ["c++", *flags, source, "-o", library], capture_output=True, text=True
        )
        if done.returncode:
            raise GpuError(done.stderr)
        return ctypes.CDLL(str(library))


class HostGpu:
    """`edits` breaks kernels: it maps a unit's name to a piece of source and its replacement."""

    def __init__(self, device, edits=None):
        self.device, self._edits, self.replays = device, edits or {}, 0

    def load(self, unit):
        library = _library(unit, self._edits.get(unit.name, ("", "")))

        def launch(name, threads, pointers):
            def work():
                getattr(library, f"launch_{name}")(ctypes.c_int64(threads), pointers)

            simulated.tape.add(work, []) if simulated.tape else work()

        return launch

    def side_stream(self):
        return nullcontext()

    def capture(self, run):
        tape = simulated.tape = simulated.Tape()
        try:
            run()
        finally:
            simulated.tape = None
            tape.undo()

        def replay():
            self.replays += 1
            tape.replay()

        return replay
