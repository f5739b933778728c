// The vector type that the kernels in kernels/simd/ are written over, for the instruction set that
// this unit is compiled for. All of it has internal linkage, so that none can leak into a narrower
// unit. `maximum` and `minimum` return their second argument where it is NaN.
#pragma once

#include "core/base.hpp"
#include "core/target.hpp"

#ifdef _MSC_VER
#define RUNNER_INLINE __forceinline
#define RUNNER_INLINE_LAMBDA
#define RUNNER_UNROLL
#define RUNNER_UNROLL_TWICE
#else
#define RUNNER_INLINE inline __attribute__((always_inline))
#define RUNNER_INLINE_LAMBDA __attribute__((always_inline))
#define RUNNER_UNROLL _Pragma("GCC unroll 16")
#define RUNNER_UNROLL_TWICE _Pragma("GCC unroll 2")
#endif

namespace runner {
namespace {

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

constexpr float kLog2E = 1.44269504f;
constexpr float kRounder = 12582912;  // 1.5 * 2^23: adding it drops the fraction

// e^x = 2^n e^r with |r| <= ln(2) / 2, where the series to r^7 is exact to float32.
RUNNER_INLINE Vec exp(Vec x) {
  x = minimum(splat(88), maximum(splat(-87), x));
  const Vec n = fma(x, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  const Vec r = fma(n, splat(2.12194440e-4f), fma(n, splat(-0.693359375f), x));
  constexpr float kSeries[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  Vec sum = splat(1.0f / 5040);
  RUNNER_UNROLL
  for (float term : kSeries) sum = fma(sum, r, splat(term));
  return sum * power_of_two(n);
}

// For x > 0: ln x = n ln(2) + 2 atanh((m - 1) / (m + 1)), with m = x / 2^n within sqrt(2) of 1.
RUNNER_INLINE Vec log(Vec x) {
  const Vec n = exponent(x * splat(1.41421356f));
  const Vec m = x * power_of_two(-n);
  const Vec s = (m - splat(1)) / (m + splat(1));
  constexpr float kSeries[] = {2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
  Vec sum = splat(2.0f / 9);
  RUNNER_UNROLL
  for (float term : kSeries) sum = fma(sum, s * s, splat(term));
  return fma(n, splat(0.693147181f), sum * s);
}

}  // namespace
}  // namespace runner
