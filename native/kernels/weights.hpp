// What off-policy algorithms do between their gradients.
#pragma once

#include "kernels/engine.hpp"

namespace runner {

// The twin of `blend` in runner/algos/copies.py. `blended` may replace `target`.
void blend(const Engine& engine, const Array<const float>& source, const Array<const float>& target,
           const Array<const i64>& clock, float share, i64 interval, const Array<float>& blended);

// The twins of `perturb` and `by_deviations` in runner/algos/noisy.py.
void perturb(const Engine& engine, const Array<const float>& means,
             const Array<const float>& deviations, const Array<const float>& rows,
             const Array<const float>& columns, const Array<float>& weights);
void by_deviations(const Engine& engine, const Array<const float>& by_weights,
                   const Array<const float>& rows, const Array<const float>& columns,
                   const Array<float>& gradient);

// The twin of `normals` in runner/algos/noise.py. `next_key` may replace `key`.
void normals(const Engine& engine, const Array<const i64>& key, const Array<const i64>& places,
             const Array<float>& values, const Array<i64>& next_key);

}  // namespace runner
