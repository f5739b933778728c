// The twins of runner/policies/distributions.py. Arrays are [feature, kTile], and each object
// covers one vector of samples. Both have the same three methods:
//
//   sample(uniforms, actions)    writes an action, and returns its log-probability
//   score(actions, gradients)    the log-probability and the entropy; `gradients` is scratch
//   back(actions, by, score, gradients)    from the gradients by a score to those by the parameters
#pragma once

#include "core/random.hpp"
#include "core/simd.hpp"
#include "kernels/table.hpp"

namespace runner {
namespace {

struct Score {
  Vec log_prob, entropy;
};

class Categorical {
 public:
  RUNNER_INLINE Categorical(const DistributionTile& tile, i64 first)
      : space_(tile.space),
        logits_(tile.outputs + first),
        masks_(tile.masks ? tile.masks + first : nullptr) {}

  // Walks down the choices and stays at the last legal one that fits, so even NaN gives a legal
  // one.
  RUNNER_INLINE Vec sample(const float* uniforms, float* actions) const {
    Vec total = zeros();
    each_part([&](i64 part, i64 first, i64 end) RUNNER_INLINE_LAMBDA {
      const Softmax softmax = softmax_of(first, end);
      Vec action = splat(-1), log_prob = zeros(), mass_before = zeros();
      for (i64 a = first; a < end; ++a) {
        const Vec candidate = softmax.log_prob(logit(a));
        const Mask fits =
            uniforms ? mass_before < load(uniforms + part * kTile) : log_prob < candidate;
        Vec take = select(action < zeros(), splat(1), select(fits, splat(1), zeros()));
        if (masks_) take = take * load(masks_ + a * kTile);
        action = select(zeros() < take, splat(float(a - first)), action);
        log_prob = select(zeros() < take, candidate, log_prob);
        mass_before += exp(candidate);
      }
      store(actions + part * kTile, action);
      total += log_prob;
    });
    return total;
  }

  RUNNER_INLINE Score score(const float* actions, float* gradients) const {
    Score score{zeros(), zeros()};
    each_part([&](i64 part, i64 first, i64 end) RUNNER_INLINE_LAMBDA {
      const Softmax softmax = softmax_of(first, end);
      const Vec action = load(actions + part * kTile);
      for (i64 a = first; a < end; ++a) {
        const Vec log_p = softmax.log_prob(logit(a));
        store(gradients + a * kTile, log_p);
        score.entropy = score.entropy - probability(a, log_p) * log_p;
        score.log_prob += select(action == splat(float(a - first)), log_p, zeros());
      }
    });
    return score;
  }

  RUNNER_INLINE void back(const float* actions, Score by, Score score, float* gradients) const {
    each_part([&](i64 part, i64 first, i64 end) RUNNER_INLINE_LAMBDA {
      Vec entropy = space_.parts == 1 ? score.entropy : zeros();
      for (i64 a = first; a < end && space_.parts > 1; ++a) {
        const Vec log_p = load(gradients + a * kTile);
        entropy = entropy - probability(a, log_p) * log_p;
      }
      const Vec action = load(actions + part * kTile);
      for (i64 a = first; a < end; ++a) {
        const Vec log_p = load(gradients + a * kTile), p = probability(a, log_p);
        const Vec taken = select(action == splat(float(a - first)), splat(1), zeros());
        store(gradients + a * kTile,
              fma(by.log_prob, taken - p, -by.entropy * p * (log_p + entropy)));
      }
    });
  }

 private:
  struct Softmax {
    Vec largest, log_sum;

    RUNNER_INLINE Vec log_prob(Vec logit) const { return logit - largest - log_sum; }
  };

  template <class Visit>
  RUNNER_INLINE void each_part(Visit visit) const {
    for (i64 part = 0, first = 0; part < space_.parts; first += space_.choices[part++]) {
      visit(part, first, first + space_.choices[part]);
    }
  }

  RUNNER_INLINE Vec logit(i64 a) const {
    const Vec plain = load(logits_ + a * kTile);
    return masks_ ? select(zeros() < load(masks_ + a * kTile), plain, splat(-1e9f)) : plain;
  }

  RUNNER_INLINE Vec probability(i64 a, Vec log_p) const {
    return masks_ ? exp(log_p) * load(masks_ + a * kTile) : exp(log_p);
  }

  RUNNER_INLINE Softmax softmax_of(i64 first, i64 end) const {
    Vec largest = logit(first), sum = zeros();
    for (i64 a = first + 1; a < end; ++a) largest = maximum(largest, logit(a));
    for (i64 a = first; a < end; ++a) sum += exp(logit(a) - largest);
    return {largest, log(sum)};
  }

  ActionSpace space_;
  const float *logits_, *masks_;
};

// The standard normal's quantile at the middle of a uniform's step, by the single-precision erfinv
// of Giles (2010).
RUNNER_INLINE Vec normal_quantile(Vec uniform) {
  const Vec one = splat(1), x = uniform + uniform - one + splat(1.0f / 16777216);
  const Vec w = -log((one - x) * (one + x));
  const Mask central = w < splat(5);
  const Vec t = select(central, w - splat(2.5f), sqrt(maximum(w, zeros())) - splat(3));
  constexpr float kSeries[][2] = {
      {2.81022636e-08f, -0.000200214257f}, {3.43273939e-07f, 0.000100950558f},
      {-3.5233877e-06f, 0.00134934322f},   {-4.39150654e-06f, -0.00367342844f},
      {0.00021858087f, 0.00573950773f},    {-0.00125372503f, -0.0076224613f},
      {-0.00417768164f, 0.00943887047f},   {0.246640727f, 1.00167406f},
      {1.50140941f, 2.83297682f}};
  Vec sum = zeros();
  RUNNER_UNROLL
  for (const auto& term : kSeries)
    sum = fma(sum, t, select(central, splat(term[0]), splat(term[1])));
  return splat(1.41421356f) * sum * x;
}

// The parameters are each part's log-deviation, then each part's mean.
class Gaussian {
 public:
  RUNNER_INLINE Gaussian(const DistributionTile& tile, i64 first)
      : parts_(tile.space.parts), log_deviations_(tile.outputs + first) {}

  RUNNER_INLINE Vec sample(const float* uniforms, float* actions) const {
    for (i64 at = 0; at < parts_ * kTile; at += kTile) {
      const Vec noise = uniforms ? normal_quantile(load(uniforms + at)) : zeros();
      store(actions + at, fma(noise, exp(load(log_deviations_ + at)), mean(at)));
    }
    return score(actions, nullptr).log_prob;
  }

  RUNNER_INLINE Score score(const float* actions, float*) const {
    Vec log_volume = zeros(), squares = zeros();
    for (i64 at = 0; at < parts_ * kTile; at += kTile) {
      const Vec log_deviation = load(log_deviations_ + at);
      const Vec z = (load(actions + at) - mean(at)) * exp(-log_deviation);
      log_volume += log_deviation + splat(0.918938533f);  // ln(2 pi) / 2
      squares = fma(z, z, squares);
    }
    return {splat(-0.5f) * squares - log_volume, log_volume + splat(0.5f * float(parts_))};
  }

  RUNNER_INLINE void back(const float* actions, Score by, Score, float* gradients) const {
    for (i64 at = 0; at < parts_ * kTile; at += kTile) {
      const Vec precision = exp(-load(log_deviations_ + at));
      const Vec z = (load(actions + at) - mean(at)) * precision;
      store(gradients + at, fma(by.log_prob, z * z - splat(1), by.entropy));
      store(gradients + parts_ * kTile + at, by.log_prob * z * precision);
    }
  }

 private:
  RUNNER_INLINE Vec mean(i64 at) const { return load(log_deviations_ + parts_ * kTile + at); }

  i64 parts_;
  const float* log_deviations_;
};

// Calls visit(distribution, first) for each vector of the tile's samples.
template <class Visit>
RUNNER_INLINE void each_distribution(const DistributionTile& tile, Visit visit) {
  for (i64 i = 0; i < tile.rows; i += kLanes) {
    tile.space.choices ? visit(Categorical(tile, i), i) : visit(Gaussian(tile, i), i);
  }
}

void uniforms(u64 seed, u32 first_index, u64 step, i64 count, i64 parts, float* out) {
  for (i64 part = 0; part < parts; part += 4) {
    float words[4][kTile];
    for (i64 i = 0; i < count; ++i) {
      const RandomBlock block = action_block(seed, first_index + u32(i), step, u32(part / 4));
      for (int word = 0; word < 4; ++word) words[word][i] = unit_float(block.word[word]);
    }
    for (i64 word = 0; word < smaller<i64>(4, parts - part); ++word) {
      for (i64 i = 0; i < count; ++i) out[(part + word) * kTile + i] = words[word][i];
    }
  }
}

void normal_quantiles(float* values, i64 count) {
  for (i64 i = 0; i < count; i += kLanes)
    store(values + i, normal_quantile(load(values + i, count - i)), count - i);
}

}  // namespace
}  // namespace runner
