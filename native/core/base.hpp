// Types and arithmetic that every other header builds on. NVRTC compiles envs without standard
// headers, so this is the only file in the prelude that includes one.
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

// Rounds a value of magnitude below 2^51, because the sum has no bits left for a fraction.
// Baseline x86-64 has no rounding instruction.
static RUNNER_FN constexpr double nearest_whole(double value) {
  return (value + 0x1.8p52) - 0x1.8p52;
}

// Wraps an angle into [-pi, pi].
static RUNNER_FN constexpr float wrapped(float angle) {
  constexpr double kTurn = 6.283185307179586;
  return float(angle - kTurn * nearest_whole(angle * (1 / kTurn)));
}

struct SineCosine {
  float sine, cosine;
};

// Several times faster than sine() and cosine(), and with no library, so the same everywhere. For
// angles within +-1e6, each is within 2e-9 before it is rounded to float.
static RUNNER_FN constexpr SineCosine sine_cosine(float angle) {
  constexpr double kHalfTurn = 3.141592653589793;
  const double halves = nearest_whole(angle * (1 / kHalfTurn));
  const double odd = halves - 2 * nearest_whole(0.5 * halves), sign = 1 - 2 * odd * odd;
  const double x = angle - kHalfTurn * halves, z = x * x, zz = z * z;
  // Chebyshev interpolants over +-pi/2, with terms paired to shorten the chain of operations.
  const double s = (-0.166666666639 + 8.33333276875e-3 * z) +
                   zz * ((-1.9841086561e-4 + 2.75364635373e-6 * z) - 2.4080189972e-8 * zz);
  const double c = (-0.49999999964 + 0.04166665936 * z) +
                   zz * ((-1.38886516472e-3 + 2.47745797436e-5 * z) - 2.62975173806e-7 * zz);
  return {float(sign * (x + x * z * s)), float(sign * (1 + z * c))};
}

}  // namespace runner
