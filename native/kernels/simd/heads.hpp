// Loss heads: each gives a loss's gradient by the network's outputs, and its diagnostics.
#pragma once

#include "kernels/simd/distributions.hpp"

namespace runner {
namespace {

// The twin of ppo_loss in runner/algos/ppo.py.
void ppo_loss(const HeadTile& tile) {
  enum Column { kOldLogProbs, kAdvantages, kReturns, kOldValues, kWeights };
  const Vec one = splat(1), clip = splat(tile.coefficients[0]);
  const Vec value_clip = splat(tile.coefficients[1]), value_weight = splat(tile.coefficients[2]);
  const Vec entropy_weight = splat(tile.coefficients[3]);
  const i64 value_at = (tile.width - 1) * kTile;
  Vec sums[6] = {};
  each_distribution(tile, [&](const auto& choice, i64 i) RUNNER_INLINE_LAMBDA {
    const auto column = [&](Column index)
                            RUNNER_INLINE_LAMBDA { return load(tile.columns[index] + i); };
    const Vec weight = tile.columns[kWeights] ? column(kWeights) : one;
    const Vec share = weight * splat(tile.weight);

    const Score score = choice.score(tile.actions + i, tile.gradients + i);
    const Vec log_ratio = score.log_prob - column(kOldLogProbs), ratio = exp(log_ratio);
    const Vec plain = -column(kAdvantages) * ratio;
    const Vec clipped = -column(kAdvantages) * minimum(one + clip, maximum(one - clip, ratio));
    const Score by{share * select(plain < clipped, zeros(), plain), -share * entropy_weight};
    choice.back(tile.actions + i, by, score, tile.gradients + i);

    const Vec value = load(tile.outputs + value_at + i), error = value - column(kReturns);
    Vec square = error * error, by_value = error;
    if (tile.columns[kOldValues]) {
      const Vec old = column(kOldValues);
      const Vec held =
          minimum(old + value_clip, maximum(old - value_clip, value)) - column(kReturns);
      by_value = select(square < held * held, zeros(), error);
      square = maximum(held * held, square);
    }
    store(tile.gradients + value_at + i, share * value_weight * by_value);
    store(tile.results + i, ratio);
    store(tile.results + kTile + i, value);

    const Vec policy_loss = maximum(clipped, plain), value_loss = splat(0.5f) * square;
    const Vec diagnostics[] = {
        weight * (policy_loss + value_weight * value_loss - entropy_weight * score.entropy),
        policy_loss,
        value_loss,
        score.entropy,
        ratio - one - log_ratio,
        select(clip < maximum(ratio - one, one - ratio), one, zeros())};
    const Mask real = first_lanes(tile.rows - i);
    for (int d = 0; d < 6; ++d) sums[d] += select(real, diagnostics[d], zeros());
  });
  for (int d = 0; d < 6; ++d) tile.diagnostics[d] += sum_lanes(sums[d]);
}

constexpr Head kHeads[] = {
    {"ppo_loss",
     {"old_log_probs", "advantages", "returns", "old_values", "weights"},
     3,
     {"clip", "value_clip", "value_weight", "entropy_weight"},
     {"loss", "policy_loss", "value_loss", "entropy", "kl", "clip_fraction"},
     {"ratios", "values"},
     ppo_loss},
};

}  // namespace
}  // namespace runner
