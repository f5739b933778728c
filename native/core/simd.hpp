// The vector type that the kernels in kernels/simd/ are written over, for the instruction set that
// this unit is compiled for. All of it has internal linkage, so that none can leak into a narrower
// unit. `maximum` and `minimum` return their second argument where it is NaN.
#pragma once

#include "core/base.hpp"
#include "core/target.hpp"

#ifdef _MSC_VER
#define RUNNER_INLINE __forceinline
#define RUNNER_INLINE_LAMBDA
#define RUNNER_NOINLINE __declspec(noinline)
#define RUNNER_UNROLL
#define RUNNER_UNROLL_TWICE
#else
#define RUNNER_INLINE inline __attribute__((always_inline))
#define RUNNER_INLINE_LAMBDA __attribute__((always_inline))
#define RUNNER_NOINLINE __attribute__((noinline))
#define RUNNER_UNROLL _Pragma("GCC unroll 16")
#define RUNNER_UNROLL_TWICE _Pragma("GCC unroll 2")
#endif

namespace runner {
namespace {

constexpr float kRounder = 12582912;  // 1.5 * 2^23: adding it leaves a whole number in the low bits

#if defined(__AVX512F__)
#include "core/simd_avx512.hpp"
#elif defined(__AVX2__)
#include "core/simd_avx2.hpp"
#elif defined(RUNNER_X86)
#include "core/simd_sse2.hpp"
#else
#include "core/simd_neon.hpp"
#endif

#ifndef RUNNER_MASKED_MEMORY
RUNNER_INLINE Vec load_first(const float* from, i64 count) {
  float lanes[kLanes] = {};
  for (i64 i = 0; i < count; ++i) lanes[i] = from[i];
  return load(lanes);
}

RUNNER_INLINE void store_first(float* to, Vec value, i64 count) {
  float lanes[kLanes];
  store(lanes, value);
  for (i64 i = 0; i < count; ++i) to[i] = lanes[i];
}
#endif

// For the end of a row: no memory past `left` floats is touched, and missing lanes are zero.
RUNNER_INLINE Vec load(const float* from, i64 left) {
  return left >= kLanes ? load(from) : load_first(from, left);
}

RUNNER_INLINE void store(float* to, Vec value, i64 left) {
  left >= kLanes ? store(to, value) : store_first(to, value, left);
}

RUNNER_INLINE void transpose_4x4(const float* from, i64 from_row, float* to, i64 to_row) {
#if defined(RUNNER_X86)
  __m128 rows[4];
  for (int i = 0; i < 4; ++i) rows[i] = _mm_loadu_ps(from + i * from_row);
  _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
  for (int i = 0; i < 4; ++i) _mm_storeu_ps(to + i * to_row, rows[i]);
#else
  const float32x4x2_t upper = vtrnq_f32(vld1q_f32(from), vld1q_f32(from + from_row));
  const float32x4x2_t lower =
      vtrnq_f32(vld1q_f32(from + 2 * from_row), vld1q_f32(from + 3 * from_row));
  for (int i = 0; i < 2; ++i) {
    const float32x4_t a = upper.val[i], b = lower.val[i];
    vst1q_f32(to + i * to_row, vcombine_f32(vget_low_f32(a), vget_low_f32(b)));
    vst1q_f32(to + (i + 2) * to_row, vcombine_f32(vget_high_f32(a), vget_high_f32(b)));
  }
#endif
}

// Hides a value from the optimiser. The compiler then keeps a pointer in its own register, and
// does not rewrite a loop's addresses in a form that takes more instructions.
template <class T>
RUNNER_INLINE T opaque(T value) {
#ifdef __GNUC__
  __asm__("" : "+r"(value));
#endif
  return value;
}

RUNNER_INLINE Vec zeros() { return splat(0); }
RUNNER_INLINE Vec operator-(Vec a) { return zeros() - a; }
RUNNER_INLINE void operator+=(Vec& a, Vec b) { a = a + b; }

RUNNER_INLINE Mask first_lanes(i64 count) {
  constexpr float kIndices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kIndices) < splat(float(count));
}

RUNNER_INLINE float sum_lanes(Vec value) {
  float lanes[kLanes];
  store(lanes, value);
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// Four columns of kLanes rows, from the column `at` on: lane i of out[j] is rows[i][at + j].
// `load_quads` takes four floats from every fourth row, and the zips work within four lanes.
RUNNER_INLINE void load_columns(const float* const* rows, i64 at, Vec (&out)[4]) {
  const Vec a = load_quads(rows, at), b = load_quads(rows + 1, at);
  const Vec c = load_quads(rows + 2, at), d = load_quads(rows + 3, at);
  const Vec low_ac = zip_low(a, c), low_bd = zip_low(b, d);
  const Vec high_ac = zip_high(a, c), high_bd = zip_high(b, d);
  out[0] = zip_low(low_ac, low_bd), out[1] = zip_high(low_ac, low_bd);
  out[2] = zip_low(high_ac, high_bd), out[3] = zip_high(high_ac, high_bd);
}

}  // namespace
}  // namespace runner
