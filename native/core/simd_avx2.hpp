// Part of simd.hpp.
constexpr int kLanes = 8, kRegisters = 16;

struct Vec {
  __m256 v;
};
struct Mask {
  __m256 v;
};

RUNNER_INLINE Vec splat(float value) { return {_mm256_set1_ps(value)}; }
RUNNER_INLINE Vec load(const float* from) { return {_mm256_loadu_ps(from)}; }
RUNNER_INLINE void store(float* to, Vec a) { _mm256_storeu_ps(to, a.v); }
RUNNER_INLINE Vec operator+(Vec a, Vec b) { return {_mm256_add_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator-(Vec a, Vec b) { return {_mm256_sub_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator*(Vec a, Vec b) { return {_mm256_mul_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator/(Vec a, Vec b) { return {_mm256_div_ps(a.v, b.v)}; }
RUNNER_INLINE Vec fma(Vec a, Vec b, Vec c) { return {_mm256_fmadd_ps(a.v, b.v, c.v)}; }
RUNNER_INLINE Mask operator<(Vec a, Vec b) { return {_mm256_cmp_ps(a.v, b.v, _CMP_LT_OQ)}; }
RUNNER_INLINE Mask operator==(Vec a, Vec b) { return {_mm256_cmp_ps(a.v, b.v, _CMP_EQ_OQ)}; }
RUNNER_INLINE Vec select(Mask m, Vec a, Vec b) { return {_mm256_blendv_ps(b.v, a.v, m.v)}; }
RUNNER_INLINE Vec maximum(Vec a, Vec b) { return {_mm256_max_ps(a.v, b.v)}; }
RUNNER_INLINE Vec minimum(Vec a, Vec b) { return {_mm256_min_ps(a.v, b.v)}; }
RUNNER_INLINE Vec sqrt(Vec a) { return {_mm256_sqrt_ps(a.v)}; }
RUNNER_INLINE Vec power_of_two(Vec n) {
  const Vec biased = n + splat(kRounder + 127);
  return {_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(biased.v), 23))};
}
RUNNER_INLINE Vec exponent(Vec a) {
  return Vec{_mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(a.v), 23))} - splat(127);
}
RUNNER_INLINE Vec load_quads(const float* const* rows, i64 at) {
  return {_mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(rows[0] + at)),
                               _mm_loadu_ps(rows[4] + at), 1)};
}
RUNNER_INLINE Vec zip_low(Vec a, Vec b) { return {_mm256_unpacklo_ps(a.v, b.v)}; }
RUNNER_INLINE Vec zip_high(Vec a, Vec b) { return {_mm256_unpackhi_ps(a.v, b.v)}; }

#define RUNNER_MASKED_MEMORY
RUNNER_INLINE __m256i memory_mask(i64 count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(int(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
RUNNER_INLINE Vec load_first(const float* from, i64 count) {
  return {_mm256_maskload_ps(from, memory_mask(count))};
}
RUNNER_INLINE void store_first(float* to, Vec a, i64 count) {
  _mm256_maskstore_ps(to, memory_mask(count), a.v);
}
