// The twin of runner/policies/categorical.py. Logits are [action, kTile]: a lane is a sample.
#pragma once

#include "core/random.hpp"
#include "core/simd.hpp"
#include "kernels/table.hpp"

namespace runner {
namespace {

// A log-probability is logit - largest - log_sum.
struct Softmax {
  Vec largest, log_sum;

  RUNNER_INLINE Softmax(const float* logits, i64 actions) : largest(load(logits)) {
    for (i64 a = 1; a < actions; ++a) largest = maximum(largest, load(logits + a * kTile));
    Vec sum = zeros();
    for (i64 a = 0; a < actions; ++a) sum += exp(load(logits + a * kTile) - largest);
    log_sum = log(sum);
  }

  RUNNER_INLINE Vec log_prob(const float* logit) const { return load(logit) - largest - log_sum; }
};

void uniforms(u64 seed, u32 first_index, u64 step, i64 count, float* out) {
  for (i64 i = 0; i < count; ++i) {
    out[i] = unit_float(random_block(seed, Purpose::action, first_index + u32(i), step).word[0]);
  }
}

// Walks down the actions and stays at the last that fits, so even NaN gives a legal action.
void sample(const SampleTile& tile) {
  for (i64 i = 0; i < tile.rows; i += kLanes) {
    const float* logits = tile.logits + i;
    const Softmax softmax(logits, tile.actions);
    Vec action = zeros(), log_prob = softmax.log_prob(logits);
    Vec best = load(logits), mass_before = exp(log_prob);
    for (i64 a = 1; a < tile.actions; ++a) {
      const Vec logit = load(logits + a * kTile), candidate = softmax.log_prob(logits + a * kTile);
      const Mask take = tile.uniforms ? mass_before < load(tile.uniforms + i) : best < logit;
      action = select(take, splat(float(a)), action);
      log_prob = select(take, candidate, log_prob);
      best = maximum(best, logit);
      mass_before += exp(candidate);
    }
    float actions[kLanes];
    store(actions, action);
    for (i64 lane = 0; lane < smaller<i64>(kLanes, tile.rows - i); ++lane) {
      tile.chosen[i + lane] = int(actions[lane]);
    }
    store(tile.log_probs + i, log_prob, tile.rows - i);
  }
}

}  // namespace
}  // namespace runner
