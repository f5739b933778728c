// Part of simd.hpp. Without FMA each product takes a register, so fewer are left for sums.
constexpr int kLanes = 4, kRegisters = 12;

struct Vec {
  __m128 v;
};
struct Mask {
  __m128 v;
};

RUNNER_INLINE Vec splat(float value) { return {_mm_set1_ps(value)}; }
RUNNER_INLINE Vec load(const float* from) { return {_mm_loadu_ps(from)}; }
RUNNER_INLINE void store(float* to, Vec a) { _mm_storeu_ps(to, a.v); }
RUNNER_INLINE Vec operator+(Vec a, Vec b) { return {_mm_add_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator-(Vec a, Vec b) { return {_mm_sub_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator*(Vec a, Vec b) { return {_mm_mul_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator/(Vec a, Vec b) { return {_mm_div_ps(a.v, b.v)}; }
RUNNER_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
RUNNER_INLINE Mask operator<(Vec a, Vec b) { return {_mm_cmplt_ps(a.v, b.v)}; }
RUNNER_INLINE Mask operator==(Vec a, Vec b) { return {_mm_cmpeq_ps(a.v, b.v)}; }
RUNNER_INLINE Vec select(Mask m, Vec a, Vec b) {
  return {_mm_or_ps(_mm_and_ps(m.v, a.v), _mm_andnot_ps(m.v, b.v))};
}
RUNNER_INLINE Vec maximum(Vec a, Vec b) { return {_mm_max_ps(a.v, b.v)}; }
RUNNER_INLINE Vec minimum(Vec a, Vec b) { return {_mm_min_ps(a.v, b.v)}; }
RUNNER_INLINE Vec sqrt(Vec a) { return {_mm_sqrt_ps(a.v)}; }
RUNNER_INLINE Vec power_of_two(Vec n) {
  return {_mm_castsi128_ps(_mm_slli_epi32(_mm_castps_si128((n + splat(kRounder + 127)).v), 23))};
}
RUNNER_INLINE Vec exponent(Vec a) {
  return Vec{_mm_cvtepi32_ps(_mm_srli_epi32(_mm_castps_si128(a.v), 23))} - splat(127);
}
RUNNER_INLINE Vec load_quads(const float* const* rows, i64 at) { return load(rows[0] + at); }
RUNNER_INLINE Vec zip_low(Vec a, Vec b) { return {_mm_unpacklo_ps(a.v, b.v)}; }
RUNNER_INLINE Vec zip_high(Vec a, Vec b) { return {_mm_unpackhi_ps(a.v, b.v)}; }
