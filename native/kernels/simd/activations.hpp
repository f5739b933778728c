// Activations other than the ReLU inside a product, each with its slope.
#pragma once

#include "core/simd.hpp"
#include "kernels/table.hpp"

namespace runner {
namespace {

// 1 + 2^t, by a minimax polynomial for the fraction of t, whose error is below 1e-7. Shorter than
// `exp`, whose care over a large argument a sigmoid would not show.
RUNNER_INLINE Vec one_plus_power_of_two(Vec t) {
  t = minimum(splat(126), maximum(splat(-126), t));
  const Vec n = t + splat(kRounder) - splat(kRounder), fraction = t - n;
  constexpr float kSeries[] = {0.00967151297f, 0.0555073375f, 0.240222421f, 0.693146978f, 1};
  Vec sum = splat(0.00132647274f);
  RUNNER_UNROLL
  for (float term : kSeries) sum = fma(sum, fraction, splat(term));
  return fma(sum, power_of_two(n), splat(1));
}

RUNNER_INLINE Vec sigmoid(Vec x) { return splat(1) / one_plus_power_of_two(x * splat(-kLog2E)); }
RUNNER_INLINE Vec tanh(Vec x) {
  return splat(2) / one_plus_power_of_two(x * splat(-2 * kLog2E)) - splat(1);
}

struct Activated {
  Vec value, slope;
};

// x Phi(x), with erf by Abramowitz and Stegun 7.1.26, whose error is below 1.5e-7.
RUNNER_INLINE Activated gelu(Vec x) {
  const Vec t = splat(1) / fma(maximum(-x, x), splat(0.3275911f * 0.70710678f), splat(1));
  constexpr float kSeries[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  Vec sum = splat(1.061405429f);
  RUNNER_UNROLL
  for (float term : kSeries) sum = fma(sum, t, splat(term));
  const Vec bell = exp(splat(-0.5f) * x * x), tail = splat(0.5f) * sum * t * bell;
  const Vec below = select(x < zeros(), tail, splat(1) - tail);
  return {x * below, fma(x * splat(0.39894228f), bell, below)};
}

template <class Visit>
RUNNER_INLINE void each_vector(i64 rows, i64 width, Visit visit) {
  const i64 stride = padded(width);
  for (i64 row = 0; row < rows * stride; row += stride) {
    for (i64 at = row; at < row + width; at += kLanes) visit(at);
  }
}

void activate(Activation activation, const float* in, i64 rows, i64 width, float* out,
              float* slopes) {
  const auto apply = [=](auto function) {
    each_vector(rows, width, [=](i64 at) {
      const Activated result = function(load(in + at));
      store(out + at, result.value);
      store(slopes + at, result.slope);
    });
  };
  switch (activation) {
    case Activation::relu:
      return apply([](Vec x) {
        return Activated{maximum(zeros(), x), select(zeros() < x, splat(1), zeros())};
      });
    case Activation::tanh:
      return apply([](Vec x) {
        const Vec y = tanh(x);
        return Activated{y, splat(1) - y * y};
      });
    case Activation::gelu:
      return apply([](Vec x) { return gelu(x); });
  }
}

void product_of(const float* x, const float* y, i64 rows, i64 width, float* out) {
  each_vector(rows, width, [=](i64 at) { store(out + at, load(x + at) * load(y + at)); });
}

}  // namespace
}  // namespace runner
