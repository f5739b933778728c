// The elementwise functions of kernels/instruction.hpp, on vectors. They treat infinities and NaN
// as torch does, since a user's code may mask with either.
#pragma once

#include "core/simd.hpp"

namespace runner {
namespace {
namespace math {

constexpr float kLog2E = 1.44269504f;

RUNNER_INLINE Vec one() { return splat(1); }
RUNNER_INLINE Vec flag(Mask mask) { return select(mask, one(), zeros()); }

// The highest power comes first.
template <int kTerms>
RUNNER_INLINE Vec polynomial(Vec x, const float (&terms)[kTerms]) {
  Vec sum = splat(terms[0]);
  RUNNER_UNROLL
  for (int i = 1; i < kTerms; ++i) sum = fma(sum, x, splat(terms[i]));
  return sum;
}

using runner::sqrt;
RUNNER_INLINE Vec copy(Vec x) { return x; }
RUNNER_INLINE Vec abs(Vec x) { return runner::maximum(-x, x); }
RUNNER_INLINE Vec relu(Vec x) { return runner::maximum(zeros(), x); }
RUNNER_INLINE Vec add(Vec a, Vec b) { return a + b; }
RUNNER_INLINE Vec subtract(Vec a, Vec b) { return a - b; }
RUNNER_INLINE Vec multiply(Vec a, Vec b) { return a * b; }
RUNNER_INLINE Vec divide(Vec a, Vec b) { return a / b; }
RUNNER_INLINE Vec maximum(Vec a, Vec b) { return select(a == a, runner::maximum(a, b), a); }
RUNNER_INLINE Vec minimum(Vec a, Vec b) { return select(a == a, runner::minimum(a, b), a); }
RUNNER_INLINE Vec less(Vec a, Vec b) { return flag(a < b); }
RUNNER_INLINE Vec equal(Vec a, Vec b) { return flag(a == b); }
RUNNER_INLINE Vec not_equal(Vec a, Vec b) { return select(a == b, zeros(), one()); }
RUNNER_INLINE Vec less_equal(Vec a, Vec b) { return select(a == b, one(), less(a, b)); }
RUNNER_INLINE Vec where(Vec condition, Vec a, Vec b) { return select(condition == zeros(), b, a); }
RUNNER_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return fma(a, b, c); }
RUNNER_INLINE Vec lerp(Vec start, Vec end, Vec weight) { return fma(weight, end - start, start); }
RUNNER_INLINE Vec clamp(Vec x, Vec low, Vec high) {
  return runner::minimum(high, runner::maximum(low, x));
}
RUNNER_INLINE Vec relu_backward(Vec grad, Vec y) { return select(zeros() < y, grad, zeros()); }
RUNNER_INLINE Vec tanh_backward(Vec grad, Vec y) { return grad * fma(-y, y, one()); }
RUNNER_INLINE Vec sigmoid_backward(Vec grad, Vec y) { return grad * (one() - y) * y; }

// Halves go to the even neighbour. From 2^23 on, every float is whole.
RUNNER_INLINE Vec round(Vec x) {
  const Vec whole = splat(8388608), shift = select(x < zeros(), -whole, whole);
  return select(abs(x) < whole, x + shift - shift, x);
}

RUNNER_INLINE Vec floor(Vec x) {
  const Vec nearest = round(x);
  return nearest - less(x, nearest);
}

// (e^r - 1) / r for |r| <= ln(2) / 2, where the series is exact to float32.
RUNNER_INLINE Vec exp_quotient(Vec r) {
  return polynomial(r, {1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f});
}

// e^x = 2^n e^r. The top of the range is reached as 2^(n-1) 2, which overflows where it should.
RUNNER_INLINE Vec exp(Vec x) {
  const Vec limited = clamp(x, splat(-86), splat(89));
  const Vec n = fma(limited, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  const Vec r = fma(n, splat(2.12194440e-4f), fma(n, splat(-0.693359375f), limited));
  const Vec twice = fma(exp_quotient(r), r + r, splat(2));
  return select(x < splat(-86), zeros(), twice * power_of_two(n - one()));
}

RUNNER_INLINE Vec expm1(Vec x) {
  return select(abs(x) < splat(0.34f), x * exp_quotient(x), exp(x) - one());
}

// ln x = n ln(2) + 2 atanh((m - 1) / (m + 1)), with m = x / 2^n within sqrt(2) of 1.
RUNNER_INLINE Vec log(Vec x) {
  const Vec n = runner::minimum(exponent(x * splat(1.41421356f)), splat(126));
  const Vec m = x * power_of_two(-n), s = (m - one()) / (m + one());
  const Vec series = polynomial(s * s, {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f});
  const Vec finite = select(x < splat(INFINITY), fma(n, splat(0.693147181f), series * s), x);
  return select(zeros() < x, finite, select(x == zeros(), splat(-INFINITY), splat(NAN)));
}

// The second term puts back what rounding took from 1 + x.
RUNNER_INLINE Vec log1p(Vec x) {
  const Vec sum = one() + x, lost = (x - (sum - one())) / sum;
  return log(sum) + select(lost == lost, lost, zeros());
}

// sin(x + half_turns pi), from the nearest multiple of pi, which is taken off in three parts.
RUNNER_INLINE Vec shifted_sin(Vec x, float half_turns) {
  const Vec n = round(fma(x, splat(0.318309886f), splat(half_turns))), k = n - splat(half_turns);
  Vec r = fma(k, splat(-3.140625f), x);
  r = fma(k, splat(-1.509957991e-7f), fma(k, splat(-9.67502593994e-4f), r));
  const Vec series = polynomial(
      r * r, {-1.0f / 39916800, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1.0f});
  return select(round(n * splat(0.5f)) == n * splat(0.5f), r, -r) * series;
}

RUNNER_INLINE Vec sin(Vec x) { return shifted_sin(x, 0); }
RUNNER_INLINE Vec cos(Vec x) { return shifted_sin(x, 0.5f); }

// sigmoid(gain x) = 1 / (1 + 2^n 2^-f), with n whole. 2^-f is taken as a ratio of two quadratics,
// which shares the sigmoid's division. The error is below 2e-7.
RUNNER_INLINE Vec scaled_sigmoid(Vec x, float gain) {
  const Vec scale = splat(gain * kLog2E), limited = clamp(x, splat(-87 / gain), splat(87 / gain));
  const Vec n = splat(kRounder) - fma(limited, scale, splat(kRounder)), f = fma(limited, scale, n);
  const Vec even = fma(f, f, splat(25.0391067f));
  const Vec above = fma(f, splat(-8.67783884f), even), below = fma(f, splat(8.67783884f), even);
  return below / fma(above, power_of_two(n), below);
}

RUNNER_INLINE Vec sigmoid(Vec x) { return scaled_sigmoid(x, 1); }
RUNNER_INLINE Vec tanh(Vec x) { return fma(scaled_sigmoid(x, 2), splat(2), splat(-1)); }

// erfc(|x|) e^(x^2), by Abramowitz and Stegun 7.1.26, whose error in erf is below 1.5e-7.
RUNNER_INLINE Vec scaled_erfc(Vec x) {
  const Vec t = one() / fma(abs(x), splat(0.3275911f), one());
  return t *
         polynomial(t, {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f});
}

RUNNER_INLINE Vec erf(Vec x) {
  const Vec size = one() - scaled_erfc(x) * exp(-x * x);
  return select(x < zeros(), -size, size);
}

RUNNER_INLINE Vec gaussian(Vec x) { return exp(splat(-0.5f) * x * x); }
RUNNER_INLINE Vec normal_cdf(Vec x) {
  const Vec tail = splat(0.5f) * scaled_erfc(x * splat(0.70710678f)) * gaussian(x);
  return select(x < zeros(), tail, one() - tail);
}

RUNNER_INLINE Vec gelu(Vec x) { return x * normal_cdf(x); }
RUNNER_INLINE Vec gelu_slope(Vec x) {
  return fma(x * splat(0.39894228f), gaussian(x), normal_cdf(x));
}

// The single-precision approximation of Giles (2010).
RUNNER_INLINE Vec erfinv(Vec x) {
  const Vec w = -log((one() - x) * (one() + x));
  const Vec central =
      polynomial(w - splat(2.5f),
                 {2.81022636e-08f, 3.43273939e-07f, -3.5233877e-06f, -4.39150654e-06f,
                  0.00021858087f, -0.00125372503f, -0.00417768164f, 0.246640727f, 1.50140941f});
  const Vec tail =
      polynomial(sqrt(w) - splat(3),
                 {-0.000200214257f, 0.000100950558f, 0.00134934322f, -0.00367342844f,
                  0.00573950773f, -0.0076224613f, 0.00943887047f, 1.00167406f, 2.83297682f});
  return x * select(w < splat(5), central, select(w == splat(INFINITY), w, tail));
}

// These two are rare, and have many special cases: the C library does each lane.
inline Vec each_lane(float (*function)(float, float), Vec a, Vec b) {
  float left[kLanes], right[kLanes];
  store(left, a), store(right, b);
  for (int i = 0; i < kLanes; ++i) left[i] = function(left[i], right[i]);
  return load(left);
}

RUNNER_INLINE Vec power(Vec a, Vec b) { return each_lane(powf, a, b); }
RUNNER_INLINE Vec atan2(Vec a, Vec b) { return each_lane(atan2f, a, b); }

}  // namespace math
}  // namespace
}  // namespace runner
