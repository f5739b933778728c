// Loss heads: each gives a loss's gradient by the network's outputs, and its diagnostics.
#pragma once

#include "kernels/simd/categorical.hpp"

namespace runner {
namespace {

// The twin of ppo_loss in runner/algos/ppo.py. The outputs are the logits, then the value.
void ppo_loss(const HeadTile& tile) {
  const i64 actions = tile.width - 1;
  const Vec one = splat(1), clip = splat(tile.coefficients[0]), weight = splat(tile.weight);
  const Vec value_weight = splat(tile.coefficients[1]),
            entropy_weight = splat(tile.coefficients[2]);
  Vec sums[6] = {};
  for (i64 i = 0; i < tile.rows; i += kLanes) {
    const float* outputs = tile.outputs + i;
    float* gradients = tile.gradients + i;
    const auto column = [&](int index) { return load(tile.columns + index * kTile + i); };
    const Vec action = column(0), old_log_prob = column(1), advantage = column(2);

    const Softmax softmax(outputs, actions);
    Vec log_prob = zeros(), entropy = zeros();
    for (i64 a = 0; a < actions; ++a) {
      const Vec log_p = softmax.log_prob(outputs + a * kTile), p = exp(log_p);
      store(gradients + a * kTile, p);
      entropy = entropy - p * log_p;
      log_prob = select(action == splat(float(a)), log_p, log_prob);
    }
    const Vec log_ratio = log_prob - old_log_prob, ratio = exp(log_ratio);
    const Vec plain = -advantage * ratio;
    const Vec clipped = -advantage * minimum(one + clip, maximum(one - clip, ratio));
    const Vec by_log_prob = select(plain < clipped, zeros(), plain);
    for (i64 a = 0; a < actions; ++a) {
      const Vec log_p = softmax.log_prob(outputs + a * kTile), p = load(gradients + a * kTile);
      const Vec taken = select(action == splat(float(a)), one, zeros());
      store(gradients + a * kTile,
            weight * fma(by_log_prob, taken - p, entropy_weight * p * (log_p + entropy)));
    }
    const Vec error = load(outputs + actions * kTile) - column(3);
    store(gradients + actions * kTile, weight * value_weight * error);

    const Vec policy_loss = maximum(clipped, plain), value_loss = splat(0.5f) * error * error;
    const Vec diagnostics[] = {policy_loss + value_weight * value_loss - entropy_weight * entropy,
                               policy_loss,
                               value_loss,
                               entropy,
                               ratio - one - log_ratio,
                               select(clip < maximum(ratio - one, one - ratio), one, zeros())};
    const Mask real = first_lanes(tile.rows - i);
    for (int d = 0; d < 6; ++d) sums[d] += select(real, diagnostics[d], zeros());
  }
  for (int d = 0; d < 6; ++d) tile.diagnostics[d] += sum_lanes(sums[d]);
}

constexpr Head kHeads[] = {
    {"ppo_loss",
     {"actions", "old_log_probs", "advantages", "returns"},
     {"clip", "value_weight", "entropy_weight"},
     {"loss", "policy_loss", "value_loss", "entropy", "kl", "clip_fraction"},
     ppo_loss},
};

}  // namespace
}  // namespace runner
