"""Tests the GPU kernels as far as is possible without a GPU. tests/replay covers replay's."""

import ctypes
import re
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from itertools import cycle, product
from types import SimpleNamespace

import pytest
import torch

from runner.backends.gpu import functions, verify
from runner.backends.gpu.envs import unit_of
from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.devices.compute import Compute
from runner.devices.gpu import nvrtc
from runner.devices.gpu.cuda import Cuda
from runner.devices.gpu.interface import GpuError
from runner.devices.gpu.launch import Launch, signatures
from runner.devices.gpu.op_trace import OpTrace
from runner.devices.padding import MIN_ROWS
from runner.devices.transfer import CPU
from runner.envs.headers import TEMPLATE
from runner.extension import INCLUDE, native
from runner.notices import ignore_note
from runner.replay import gpu_kernels as replay
from tests.building import make_envs, random_policy
from tests.devices.host_gpu import HostGpu
from tests.marks import mostly_long

ATTENTION = torch.ops.aten._scaled_dot_product_flash_attention
ARCHITECTURES = ("sm_80", "sm_90")
OTHERS = {"functions": functions.UNIT, "replay": replay.UNIT}


def unit_named(name):
    return OTHERS.get(name) or unit_of(make_envs(name, 1).config)


@pytest.fixture
def has_nvrtc():
    pytest.importorskip("cuda.bindings")
    nvrtc.version()


def test_every_file_of_kernels_is_among_those_tested():
    assert {p.stem for p in (INCLUDE / "gpu").iterdir() if signatures(p)} == {"envs", *OTHERS}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "architecture"),
    mostly_long(
        [*product(OTHERS, ARCHITECTURES), *zip(native.env_names(), cycle(ARCHITECTURES))], 8
    ),
)
def test_nvrtc_compiles_it_with_the_parameters_that_launches_pack(has_nvrtc, name, architecture):
    unit = unit_named(name)
    code, ptx = nvrtc.build(unit, architecture)
    assert code.startswith(b"\x7fELF")
    compiled = {
        kernel: [
            (kind == "f", int(bits)) for kind, bits in re.findall(r"\.param \.(\w)(\d+)", text)
        ]
        for kernel, text in re.findall(r"\.entry (\w+)\((.*?)\)", ptx, re.S)
    }
    assert compiled == {
        kernel: [(p.c_type is ctypes.c_float, 8 * ctypes.sizeof(p.c_type)) for p in parameters]
        for kernel, parameters in signatures(unit.path).items()
    }
    assert not re.search(r"\b(div|sqrt)\.(approx|full)|\b(add|mul)\.\w*\.?ftz", ptx)  # of fast math


def test_a_users_header_is_compiled_once_and_a_damaged_copy_again(has_nvrtc, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my é").mkdir()
    (header := tmp_path / "my é" / "mine.hpp").write_text(TEMPLATE.read_text())
    tree = compose_tree(["env=cpp", f"env.source={header}"])
    unit, built = unit_of(check_run(tree, ignore_note).config.env), []
    monkeypatch.setattr(nvrtc, "build", lambda *a, f=nvrtc.build: built.append(a) or f(*a))
    code = nvrtc.machine_code(unit, "sm_90")
    assert (nvrtc.machine_code(unit, "sm_90"), len(built)) == (code, 1)
    (kept,) = (tmp_path / "cache").glob("*.cubin")
    kept.write_bytes(kept.read_bytes()[:-9])
    assert (nvrtc.machine_code(unit, "sm_90"), len(built)) == (code, 2)

    with pytest.raises(GpuError, match="laid out otherwise"):
        nvrtc.build(replace(unit, defines=("STATE_BYTES=1", unit.defines[1])), "sm_90")
    header.write_text("#include <vector>\n" + TEMPLATE.read_text())
    with pytest.raises(GpuError, match=r"NVRTC does not compile it .*vector"):
        nvrtc.machine_code(unit_of(check_run(tree, ignore_note).config.env), "sm_90")


@pytest.mark.parametrize("name", native.env_names())
def test_an_envs_kernel_steps_as_on_the_cpu(name):
    verify.envs(make_envs(name, 1).config, HostGpu(CPU), times=100)


@pytest.mark.parametrize(
    "wrong",
    [
        {"out": torch.zeros(4, dtype=torch.int64)},
        {"out": torch.zeros(8)[::2]},
        {"out": torch.zeros(4, device="meta")},
        {"out": 0},
        {"stream": 2**32},
        {"step": 1.5},
        {"step": torch.zeros(())},
        {"extra": 1},
    ],
)
def test_a_launch_refuses_what_its_signature_does_not_take(wrong):
    right = {"seed": 1, "stream": 2, "step": 3, "out": torch.zeros(4)}
    Launch(HostGpu(CPU), functions.UNIT, "draw_uniforms", 4, **right)()
    assert right["out"].all()
    with pytest.raises(TypeError, match=next(iter(wrong))):
        Launch(HostGpu(CPU), functions.UNIT, "draw_uniforms", 4, **right | wrong)


_DRIVER = r"""
#include <cstring>
extern "C" {
long long seen[12];
static int load(void** module, const char* code) { return *module = seen, code[1] != 'E'; }
static int find(void** f, void* module, const char* name) {
  return *f = (void*)77, module != seen || std::strcmp(name, "draw_uniforms") ? 500 : 0;
}
static int launch(void* f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                  unsigned bz, unsigned shared, void* stream, long long** arguments, void** extra) {
  const long long all[] = {(long long)f, gx, gy * gz, bx, by * bz, shared, (long long)stream,
                           *arguments[0], *arguments[1], *arguments[4], (long long)extra};
  return std::memcpy(seen, all, sizeof all), 0;
}
int cuGetProcAddress_v2(const char* name, void** f, int, unsigned long long, void*) {
  *f = !std::strcmp(name, "cuModuleLoadData") ? (void*)load
     : !std::strcmp(name, "cuModuleGetFunction") ? (void*)find
     : !std::strcmp(name, "cuLaunchKernel") ? (void*)launch : nullptr;
  return 0;
}
}
"""


@pytest.mark.skipif(sys.platform != "linux" or torch.backends.cuda.is_built(), reason="a real one")
def test_the_binding_hands_a_mock_driver_the_launch_that_was_meant(
    has_nvrtc, tmp_path, monkeypatch
):
    (source := tmp_path / "driver.cpp").write_text(_DRIVER)
    library = tmp_path / "libcuda.so.1"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o", library], check=True
    )
    driver = ctypes.CDLL(str(library))  # which the binding then finds by its name
    for name, value in {
        "get_device_capability": (9, 0),
        "Stream": None,
        "synchronize": None,
        "device": nullcontext(),
        "current_stream": SimpleNamespace(cuda_stream=55),
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    gpu, out = Cuda(CPU), torch.zeros(130)
    Launch(gpu, functions.UNIT, "draw_uniforms", 130, seed=2**40, stream=1, step=2, out=out)()
    seen = [*(ctypes.c_int64 * 11).in_dll(driver, "seen")]
    assert seen == [77, 3, 1, 64, 1, 0, 55, 130, 2**40, out.data_ptr(), 0]
    with pytest.raises(GpuError, match="CUDA_ERROR_NOT_FOUND"):
        Launch(gpu, functions.UNIT, "shuffle", 2, run=1, seed=0, stream=0, step=0, out=out.long())()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bf16", 2e-2)])
def test_padded_products_have_whole_widths_and_the_same_results(precision, tolerance):
    policy, rows = random_policy(13, 3, 10, 2), torch.randn(MIN_ROWS, 13)

    def results(padded):
        with OpTrace() as trace:
            outputs, values, _ = Compute(CPU, precision, padded=padded).forward(policy, rows)
        loss = outputs.square().mean() + values.square().mean()
        weights = [entry[3][1] for entry in trace.ops if entry[0] is torch.ops.aten.addmm.default]
        return weights, [outputs, values, *torch.autograd.grad(loss, [*policy.parameters()])]

    (shapes, actual), (plain_shapes, expected) = results(True), results(False)
    assert (shapes, plain_shapes) == ([(16, 16), (16, 16), (16, 8)], [(13, 10), (10, 10), (10, 4)])
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("work", "obstacle"),
    [
        (lambda x: x[x.long()].sum(0), None),
        (lambda x: x.where(x > 0, 0), None),
        (lambda x: ATTENTION(*[x.view(1, 1, 2, 2)] * 3), None),
        (lambda x: ATTENTION(*[x.view(1, 1, 2, 2)] * 3, 0.1), "draws from torch's generator"),
        (torch.rand_like, "draws from torch's generator"),
        (lambda x: x.copy_(torch.ones(4)), "needs the host"),
        (torch.ops.aten.lift_fresh, "needs the host"),
    ],
)
def test_the_trace_names_what_cannot_be_captured(work, obstacle):
    x = torch.ones(4, device="meta")
    with OpTrace() as trace:
        work(x)
    assert obstacle in trace.obstacle if obstacle else trace.obstacle is None
