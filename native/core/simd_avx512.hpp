// Part of simd.hpp.
constexpr int kLanes = 16, kRegisters = 32;

struct Vec {
  __m512 v;
};
struct Mask {
  __mmask16 v;
};

RUNNER_INLINE Vec splat(float value) { return {_mm512_set1_ps(value)}; }
RUNNER_INLINE Vec load(const float* from) { return {_mm512_loadu_ps(from)}; }
RUNNER_INLINE void store(float* to, Vec a) { _mm512_storeu_ps(to, a.v); }
RUNNER_INLINE Vec operator+(Vec a, Vec b) { return {_mm512_add_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator-(Vec a, Vec b) { return {_mm512_sub_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator*(Vec a, Vec b) { return {_mm512_mul_ps(a.v, b.v)}; }
RUNNER_INLINE Vec operator/(Vec a, Vec b) { return {_mm512_div_ps(a.v, b.v)}; }
RUNNER_INLINE Vec fma(Vec a, Vec b, Vec c) { return {_mm512_fmadd_ps(a.v, b.v, c.v)}; }
RUNNER_INLINE Mask operator<(Vec a, Vec b) { return {_mm512_cmp_ps_mask(a.v, b.v, _CMP_LT_OQ)}; }
RUNNER_INLINE Mask operator==(Vec a, Vec b) { return {_mm512_cmp_ps_mask(a.v, b.v, _CMP_EQ_OQ)}; }
RUNNER_INLINE Vec select(Mask m, Vec a, Vec b) { return {_mm512_mask_blend_ps(m.v, b.v, a.v)}; }

// The forms with a full mask compile to the same code, and spare a false warning in GCC 12.
constexpr __mmask16 kAll = 0xFFFF;
RUNNER_INLINE Vec maximum(Vec a, Vec b) { return {_mm512_maskz_max_ps(kAll, a.v, b.v)}; }
RUNNER_INLINE Vec minimum(Vec a, Vec b) { return {_mm512_maskz_min_ps(kAll, a.v, b.v)}; }
RUNNER_INLINE Vec sqrt(Vec a) { return {_mm512_maskz_sqrt_ps(kAll, a.v)}; }
RUNNER_INLINE Vec power_of_two(Vec n) { return {_mm512_maskz_scalef_ps(kAll, splat(1).v, n.v)}; }
RUNNER_INLINE Vec exponent(Vec a) { return {_mm512_maskz_getexp_ps(kAll, a.v)}; }
RUNNER_INLINE Vec load_quads(const float* const* rows, i64 at) {
  __m512 all = _mm512_maskz_broadcast_f32x4(kAll, _mm_loadu_ps(rows[0] + at));
  all = _mm512_mask_broadcast_f32x4(all, 0x00F0, _mm_loadu_ps(rows[4] + at));
  all = _mm512_mask_broadcast_f32x4(all, 0x0F00, _mm_loadu_ps(rows[8] + at));
  return {_mm512_mask_broadcast_f32x4(all, 0xF000, _mm_loadu_ps(rows[12] + at))};
}
RUNNER_INLINE Vec zip_low(Vec a, Vec b) { return {_mm512_maskz_unpacklo_ps(kAll, a.v, b.v)}; }
RUNNER_INLINE Vec zip_high(Vec a, Vec b) { return {_mm512_maskz_unpackhi_ps(kAll, a.v, b.v)}; }

#define RUNNER_MASKED_MEMORY
RUNNER_INLINE Vec load_first(const float* from, i64 count) {
  return {_mm512_maskz_loadu_ps(__mmask16((1u << count) - 1), from)};
}
RUNNER_INLINE void store_first(float* to, Vec a, i64 count) {
  _mm512_mask_storeu_ps(to, __mmask16((1u << count) - 1), a.v);
}
