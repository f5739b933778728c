// What off-policy algorithms do between gradient steps: target network updates, and noise.
#pragma once

#include "kernels/dispatch.hpp"

namespace runner {

// The kernel for Python's `blend`. `blended` may replace `target`.
void blend(const Engine& engine, const Array<const float>& source, const Array<const float>& target,
           const Array<const i64>& clock, float share, i64 interval, const Array<float>& blended);

// The kernel for Python's `perturb` and `grad_deviations`.
void perturb(const Engine& engine, const Array<const float>& means,
             const Array<const float>& deviations, const Array<const float>& rows,
             const Array<const float>& columns, const Array<float>& weights);
void grad_deviations(const Engine& engine, const Array<const float>& grad_weights,
                     const Array<const float>& rows, const Array<const float>& columns,
                     const Array<float>& gradient);

// The kernel for Python's `normals`. `next_key` may replace `key`.
void normals(const Engine& engine, const Array<const i64>& key, const Array<const i64>& places,
             const Array<float>& values, const Array<i64>& next_key);

}  // namespace runner
