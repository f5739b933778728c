// Part of simd.hpp.
constexpr int kLanes = 4, kRegisters = 32;

struct Vec {
  float32x4_t v;
};
struct Mask {
  uint32x4_t v;
};

RUNNER_INLINE Vec splat(float value) { return {vdupq_n_f32(value)}; }
RUNNER_INLINE Vec load(const float* from) { return {vld1q_f32(from)}; }
RUNNER_INLINE void store(float* to, Vec a) { vst1q_f32(to, a.v); }
RUNNER_INLINE Vec operator+(Vec a, Vec b) { return {vaddq_f32(a.v, b.v)}; }
RUNNER_INLINE Vec operator-(Vec a, Vec b) { return {vsubq_f32(a.v, b.v)}; }
RUNNER_INLINE Vec operator*(Vec a, Vec b) { return {vmulq_f32(a.v, b.v)}; }
RUNNER_INLINE Vec operator/(Vec a, Vec b) { return {vdivq_f32(a.v, b.v)}; }
RUNNER_INLINE Vec fma(Vec a, Vec b, Vec c) { return {vfmaq_f32(c.v, a.v, b.v)}; }
RUNNER_INLINE Mask operator<(Vec a, Vec b) { return {vcltq_f32(a.v, b.v)}; }
RUNNER_INLINE Mask operator==(Vec a, Vec b) { return {vceqq_f32(a.v, b.v)}; }
RUNNER_INLINE Vec select(Mask m, Vec a, Vec b) { return {vbslq_f32(m.v, a.v, b.v)}; }
RUNNER_INLINE Vec maximum(Vec a, Vec b) { return {vmaxq_f32(a.v, b.v)}; }
RUNNER_INLINE Vec minimum(Vec a, Vec b) { return {vminq_f32(a.v, b.v)}; }
RUNNER_INLINE Vec sqrt(Vec a) { return {vsqrtq_f32(a.v)}; }
RUNNER_INLINE Vec power_of_two(Vec n) {
  return {vreinterpretq_f32_s32(vshlq_n_s32(vcvtq_s32_f32((n + splat(127)).v), 23))};
}
RUNNER_INLINE Vec exponent(Vec a) {
  return Vec{vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(a.v), 23))} - splat(127);
}
RUNNER_INLINE Vec load_quads(const float* const* rows, i64 at) { return load(rows[0] + at); }
RUNNER_INLINE Vec zip_low(Vec a, Vec b) { return {vzip1q_f32(a.v, b.v)}; }
RUNNER_INLINE Vec zip_high(Vec a, Vec b) { return {vzip2q_f32(a.v, b.v)}; }
