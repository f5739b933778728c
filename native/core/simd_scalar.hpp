// Part of simd.hpp: one lane, for a CPU that has no file of its own.
constexpr int kLanes = 1, kRegisters = 16;

struct Vec {
  float v;
};
struct Mask {
  bool v;
};

RUNNER_INLINE Vec splat(float value) { return {value}; }
RUNNER_INLINE Vec load(const float* from) { return {*from}; }
RUNNER_INLINE void store(float* to, Vec a) { *to = a.v; }
RUNNER_INLINE Vec operator+(Vec a, Vec b) { return {a.v + b.v}; }
RUNNER_INLINE Vec operator-(Vec a, Vec b) { return {a.v - b.v}; }
RUNNER_INLINE Vec operator*(Vec a, Vec b) { return {a.v * b.v}; }
RUNNER_INLINE Vec operator/(Vec a, Vec b) { return {a.v / b.v}; }
RUNNER_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
RUNNER_INLINE Mask operator<(Vec a, Vec b) { return {a.v < b.v}; }
RUNNER_INLINE Mask operator==(Vec a, Vec b) { return {a.v == b.v}; }
RUNNER_INLINE Vec select(Mask m, Vec a, Vec b) { return m.v ? a : b; }
RUNNER_INLINE Vec maximum(Vec a, Vec b) { return a.v > b.v ? a : b; }
RUNNER_INLINE Vec minimum(Vec a, Vec b) { return a.v < b.v ? a : b; }
RUNNER_INLINE Vec sqrt(Vec a) { return {sqrtf(a.v)}; }
RUNNER_INLINE Vec power_of_two(Vec n) { return {exp2f(n.v)}; }
RUNNER_INLINE Vec exponent(Vec a) { return {logbf(a.v)}; }
