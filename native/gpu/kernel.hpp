// The macros and atomics that GPU kernels use. A kernel's first parameter is its thread count, and
// threads share only these atomics, so the tests can run the same body in a loop on the CPU.
//
// runner/devices/gpu/launch.py reads the parameters from the source, and knows their types.
#pragma once

#include "core/base.hpp"

namespace runner::gpu {

#ifdef __CUDACC__
#define RUNNER_KERNEL extern "C" __global__ void

static RUNNER_FN i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
// An atomic maximum. Non-negative floats have the same order as their bits.
static RUNNER_FN void raise_to(float* place, float value) {
  atomicMax(reinterpret_cast<int*>(place), __float_as_int(value));
}
static RUNNER_FN void count_one(i64* place) { atomicAdd(reinterpret_cast<u64*>(place), 1ull); }
#else
#define RUNNER_KERNEL extern "C" void

static thread_local i64 host_thread;
static RUNNER_FN i64 thread_index() { return host_thread; }
static RUNNER_FN void raise_to(float* place, float value) { *place = larger(*place, value); }
static RUNNER_FN void count_one(i64* place) { ++*place; }
#endif

}  // namespace runner::gpu
