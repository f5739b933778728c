// Adam's step. The torch version is in runner/optim/optimiser.py.
#pragma once

#include "core/simd.hpp"
#include "kernels/kernel_table.hpp"

namespace runner {
namespace {

void adam(const AdamStep& step, const float* gradients, float* first, float* second,
          float* parameters, i64 count) {
  for (i64 i = 0; i < count; i += kLanes) {
    const i64 left = count - i;
    const Vec g = load(gradients + i, left) * splat(step.gradient_scale);
    const Vec m = fma(load(first + i, left), splat(step.beta1), g * splat(step.one_minus_beta1));
    const Vec v =
        fma(load(second + i, left), splat(step.beta2), g * g * splat(step.one_minus_beta2));
    const Vec size = fma(sqrt(v), splat(step.second_correction), splat(step.epsilon));
    store(first + i, m, left);
    store(second + i, v, left);
    store(parameters + i, load(parameters + i, left) - splat(step.step_size) * m / size, left);
  }
}

}  // namespace
}  // namespace runner
