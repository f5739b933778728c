// Types and arithmetic that every other header builds on. An env may be compiled where there are
// no standard headers (NVRTC), so this is the only file below it that includes one.
#pragma once

#ifdef __CUDACC__
#define RUNNER_FN __device__ inline
#else
#include <math.h>
#define RUNNER_FN inline
#endif

namespace runner {

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr float kPi = 3.14159265358979323846f;

// Free functions here are static: the SIMD units include this file, and the linker must never
// hand their wide copy of a function to code that runs on a narrower CPU.
template <class T>
static RUNNER_FN constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
static RUNNER_FN constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T>
static RUNNER_FN constexpr T clamped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

static RUNNER_FN constexpr i64 divide_up(i64 count, i64 unit) { return (count + unit - 1) / unit; }
static RUNNER_FN constexpr i64 round_up(i64 count, i64 unit) {
  return divide_up(count, unit) * unit;
}

// Rounded from double, because sinf and cosf differ in the last bit between C libraries.
static RUNNER_FN float sine(float angle) { return float(sin(double(angle))); }
static RUNNER_FN float cosine(float angle) { return float(cos(double(angle))); }

}  // namespace runner
