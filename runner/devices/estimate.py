"""Estimates which device and how many threads suit a run. It uses no timing, so it repeats.

docs/devices.md says which of the constants were measured.
"""

from dataclasses import dataclass

# FLOP/s that one core sustains in the kernels, by instruction set.
_CORE_FLOPS = {"avx512": 55e9, "avx2": 35e9, "neon": 25e9, "baseline": 10e9}
_CPU_TORCH_CALL_SECONDS = 8e-6
_CALLS_TO_ACT, _CALLS_TO_LEARN = 30, 150  # torch operations, for one batch
# A GPU's start is spread over at least this many steps, so that a short trial of a large network
# takes the same device as its full run.
_MIN_STEPS = 1_000_000
_MARGIN = 2  # the GPU's constants are rough, so it must win by this factor
_FLOPS_PER_THREAD, _ENVS_PER_THREAD = 4e6, 64  # with less, a thread mostly waits for the others


@dataclass(frozen=True)
class _Gpu:
    flops: float
    start_seconds: float
    launch_seconds: float
    graph_launch_seconds: float


_CUDA = _Gpu(flops=10e12, start_seconds=5, launch_seconds=15e-6, graph_launch_seconds=3e-6)
_OTHER = _Gpu(flops=1.5e12, start_seconds=1, launch_seconds=40e-6, graph_launch_seconds=40e-6)


@dataclass(frozen=True)
class Work:
    flops_per_step: float  # of the networks, for each env step
    gradient_steps_per_step: float
    num_envs: int
    total_steps: int
    native_envs: bool
    fused: bool

    def cpu_seconds(self, threads: int, instruction_set: str) -> float:
        """For each env step, without the env's own time."""
        calls = _CALLS_TO_ACT / self.num_envs + _CALLS_TO_LEARN * self.gradient_steps_per_step
        dispatch = 0 if self.fused else calls * _CPU_TORCH_CALL_SECONDS
        return self.flops_per_step / (threads * _CORE_FLOPS[instruction_set]) + dispatch

    def gpu_seconds(self, kind: str) -> float:
        gpu = _CUDA if kind == "cuda" else _OTHER
        learning = gpu.graph_launch_seconds if self.fused else gpu.launch_seconds
        acting = learning if self.native_envs else gpu.launch_seconds
        return (
            self.flops_per_step / gpu.flops
            + acting * _CALLS_TO_ACT / self.num_envs
            + learning * _CALLS_TO_LEARN * self.gradient_steps_per_step
            + gpu.start_seconds / max(self.total_steps, _MIN_STEPS)
        )

    def suits_gpu(self, kind: str, threads: int, instruction_set: str) -> bool:
        return _MARGIN * self.gpu_seconds(kind) < self.cpu_seconds(threads, instruction_set)

    def useful_threads(self, cores: int, fast_cores: int) -> int:
        """Python envs and torch take every core, since their work is not known."""
        if not (self.native_envs and self.fused and self.gradient_steps_per_step):
            return cores
        gradient_flops = self.flops_per_step / self.gradient_steps_per_step
        wanted = max(2, int(gradient_flops / _FLOPS_PER_THREAD), self.num_envs // _ENVS_PER_THREAD)
        # A slow core would finish last in each of the short jobs of a small run.
        return cores if wanted >= cores else min(wanted, fast_cores)
