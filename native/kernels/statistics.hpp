// Advantages and statistics of a whole rollout. Sums are taken over fixed pieces in a fixed order,
// so the results have the same bits on any number of threads.
#pragma once

#include "kernels/dispatch.hpp"

namespace runner {

// The kernel for Python's `gae`.
void gae(const Engine& engine, const Array<const float>& rewards, const Array<const float>& values,
         const Array<const float>& final_values, const Array<const bool>& terminated,
         const Array<const bool>& truncated, const Array<const float>& ratios,
         const Array<const float>& reward_scale, float gamma, float gae_lambda, float reward_clip,
         float rho_clip, float c_clip, const Array<float>& advantages, const Array<float>& returns,
         const Array<float>& mean, const Array<float>& variance,
         const Array<float>& explained_variance);

// The kernel for Python's `discounted_moments`. `after` may replace `before`.
void discounted_moments(const Engine& engine, const Array<const float>& rewards,
                        const Array<const bool>& terminated, const Array<const bool>& truncated,
                        const Array<const float>& before, float gamma, float reward_clip,
                        const Array<float>& after, const Array<float>& mean,
                        const Array<float>& variance, const Array<float>& largest);

// The kernel for Python's `prioritise`.
void prioritise(const Engine& engine, const Array<const float>& advantages,
                const Array<const float>& uniforms, const Array<const float>& beta, float alpha,
                const Array<i64>& rows, const Array<float>& weights);

// The kernel for Python's `standardise`. The result may replace the values.
void standardise(const Engine& engine, const Array<const float>& values,
                 const Array<const float>& mean, const Array<const float>& variance,
                 const Array<float>& standardised);

// The kernel for Python's `moments`.
void moments(const Engine& engine, const AnyArray<const float, const u8>& rows,
             const Array<float>& mean, const Array<float>& variance);

}  // namespace runner
