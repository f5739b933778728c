#include "kernels/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace runner {
namespace {

constexpr i64 kMostPieces = 64;

struct Sums {
  double values = 0, squares = 0;

  void add(double value, double square) {
    values += value;
    squares += square;
  }
  double variance(double count) const {
    return larger(squares / count - values / count * values / count, 0.0);
  }
};

Sums tile_sums(const float* values, const AdvantageTile& tile) {
  Sums sums;
  for (i64 time = 0; time < tile.horizon; ++time) {
    for (i64 env = 0; env < tile.envs; ++env) {
      const double value = values[time * tile.stride + env];
      sums.add(value, value * value);
    }
  }
  return sums;
}

// Adds up every `stride`th part, from `first`.
Sums total(const std::vector<Sums>& parts, size_t first, size_t stride) {
  Sums sums;
  for (size_t i = first; i < parts.size(); i += stride) sums.add(parts[i].values, parts[i].squares);
  return sums;
}

}  // namespace

void gae(const Engine& engine, const Array<const float>& rewards, const Array<const float>& values,
         const Array<const float>& final_values, const Array<const bool>& terminated,
         const Array<const bool>& truncated, const Array<const float>& ratios,
         const Array<const float>& reward_scale, float gamma, float gae_lambda, float reward_clip,
         float rho_clip, float c_clip, const Array<float>& advantages, const Array<float>& returns,
         const Array<float>& mean, const Array<float>& variance,
         const Array<float>& explained_variance) {
  const i64 horizon = rewards.axis(0, 2, "rewards"), envs = rewards.axis(1, 2, "rewards");
  values.expect({horizon + 1, envs}, "values");
  final_values.expect(rewards.shape, "final_values");
  terminated.expect(rewards.shape, "terminated");
  truncated.expect(rewards.shape, "truncated");
  ratios.expect(rewards.shape, "ratios");
  reward_scale.expect({}, "reward_scale");
  advantages.expect(rewards.shape, "advantages");
  returns.expect(rewards.shape, "returns");
  mean.expect({}, "mean");
  variance.expect({}, "variance");
  explained_variance.expect({}, "explained_variance");

  const AdvantageTile whole{horizon,
                            envs,
                            envs,
                            rewards.data,
                            values.data,
                            final_values.data,
                            ratios.data,
                            terminated.data,
                            truncated.data,
                            gamma,
                            gae_lambda,
                            reward_clip,
                            *reward_scale.data,
                            rho_clip,
                            c_clip,
                            advantages.data,
                            returns.data};
  std::vector<Sums> parts(size_t(2 * divide_up(envs, kTile)));  // [tile, advantages and returns]
  engine.pool().split(envs, kTile, [&](i64 first, i64 count, int) {
    AdvantageTile tile = whole;
    tile.envs = count;
    for (auto array : {&tile.rewards, &tile.values, &tile.final_values, &tile.ratios})
      *array += first;
    for (auto array : {&tile.terminated, &tile.truncated}) *array += first;
    for (auto array : {&tile.advantages, &tile.returns}) *array += first;
    engine.kernels().advantages(tile);
    parts[2 * first / kTile] = tile_sums(tile.advantages, tile);
    parts[2 * first / kTile + 1] = tile_sums(tile.returns, tile);
  });
  const double samples = double(horizon * envs);
  const Sums errors = total(parts, 0, 2);
  *explained_variance.data =
      float(1 - errors.variance(samples) / (total(parts, 1, 2).variance(samples) + 1e-12));
  *mean.data = float(errors.values / samples);
  *variance.data = float(errors.variance(samples));
}

void discounted_moments(const Engine& engine, const Array<const float>& rewards,
                        const Array<const bool>& terminated, const Array<const bool>& truncated,
                        const Array<const float>& before, float gamma, float reward_clip,
                        const Array<float>& after, const Array<float>& mean,
                        const Array<float>& variance, const Array<float>& largest) {
  const i64 horizon = rewards.axis(0, 2, "rewards"), envs = rewards.axis(1, 2, "rewards");
  terminated.expect(rewards.shape, "terminated");
  truncated.expect(rewards.shape, "truncated");
  after.expect(before.expect({envs}, "before").shape, "after");
  mean.expect({}, "mean");
  variance.expect({}, "variance");
  largest.expect({}, "largest");

  std::vector<Sums> parts(size_t(divide_up(envs, kTile)));
  std::vector<float> peaks(parts.size());
  engine.pool().split(envs, kTile, [&](i64 first, i64 count, int) {
    float returns[kTile];
    std::copy_n(before.data + first, count, returns);
    Sums sums;
    float peak = 0;
    for (i64 row = first; row < horizon * envs; row += envs) {
      for (i64 i = 0; i < count; ++i) {
        const float sum =
            gamma * returns[i] + clamped(rewards.data[row + i], -reward_clip, reward_clip);
        sums.add(sum, double(sum) * sum);
        peak = larger(peak, std::abs(sum));
        returns[i] = (terminated.data[row + i] | truncated.data[row + i]) ? 0 : sum;
      }
    }
    std::copy_n(returns, count, after.data + first);
    parts[first / kTile] = sums;
    peaks[first / kTile] = peak;
  });
  *largest.data = 0;
  for (const float peak : peaks) *largest.data = larger(*largest.data, peak);
  const Sums sums = total(parts, 0, 1);
  *mean.data = float(sums.values / double(horizon * envs));
  *variance.data = float(sums.variance(double(horizon * envs)));
}

void prioritise(const Engine& engine, const Array<const float>& advantages,
                const Array<const float>& uniforms, const Array<const float>& beta, float alpha,
                const Array<i64>& rows, const Array<float>& weights) {
  const i64 horizon = advantages.axis(0, 2, "advantages"),
            envs = advantages.axis(1, 2, "advantages");
  const i64 draws = uniforms.axis(0, 1, "uniforms");
  const float power = -*beta.expect({}, "beta").data;
  rows.expect({draws, horizon}, "rows");
  weights.expect(advantages.shape, "weights");

  std::vector<float> priorities(static_cast<size_t>(envs));
  engine.pool().split(envs, kTile, [&](i64 first, i64 count, int) {
    float sums[kTile] = {};
    for (i64 row = first; row < horizon * envs; row += envs) {
      for (i64 i = 0; i < count; ++i) sums[i] += std::abs(advantages.data[row + i]);
    }
    for (i64 i = 0; i < count; ++i) priorities[first + i] = std::pow(sums[i] + 1e-6f, alpha);
  });
  std::vector<double> upto(priorities.begin(), priorities.end());
  std::partial_sum(upto.begin(), upto.end(), upto.begin());
  const float mean = float(upto.back() / double(envs));
  engine.pool().split(envs, kTile, [&](i64 first, i64 count, int) {
    float* top = weights.data + first;
    for (i64 i = 0; i < count; ++i) top[i] = std::pow(priorities[first + i] / mean, power);
    for (i64 time = 1; time < horizon; ++time) std::copy_n(top, count, top + time * envs);
  });
  for (i64 draw = 0; draw < draws; ++draw) {
    const double mass = uniforms.data[draw] * upto.back();
    const i64 env = std::upper_bound(upto.begin(), upto.end() - 1, mass) - upto.begin();
    for (i64 time = 0; time < horizon; ++time) rows.data[draw * horizon + time] = time * envs + env;
  }
}

void standardise(const Engine& engine, const Array<const float>& values,
                 const Array<const float>& mean, const Array<const float>& variance,
                 const Array<float>& standardised) {
  const i64 count = values.axis(0, 1, "values");
  standardised.expect({count}, "standardised");
  const float centre = *mean.expect({}, "mean").data;
  const float scale = 1 / (std::sqrt(*variance.expect({}, "variance").data) + 1e-8f);
  engine.pool().split(count, 8192, [&, centre, scale](i64 first, i64 size, int) {
    const float* in = values.data + first;
    float* out = standardised.data + first;
    for (i64 i = 0; i < size; ++i) out[i] = (in[i] - centre) * scale;
  });
}

template <class T>
static void moments_of(const Engine& engine, const Array<const T>& rows, const Array<float>& mean,
                       const Array<float>& variance) {
  const i64 count = rows.axis(0, 2, "rows"), width = rows.axis(1, 2, "rows");
  mean.expect({width}, "mean");
  variance.expect({width}, "variance");

  // Centred on the first row, so that a large mean does not swallow a small spread.
  const std::vector<float> centre(rows.data, rows.data + width);
  const i64 piece = round_up(divide_up(count, kMostPieces), kTile);
  std::vector<Sums> parts(size_t(divide_up(count, piece) * width));  // [piece, feature]
  engine.pool().split(count, piece, [&](i64 first, i64 size, int) {
    std::vector<float> sums(size_t(2 * width)), widened;
    Sums* part = parts.data() + first / piece * width;
    for (i64 row = 0; row < size; row += kTile) {
      const T* tile = rows.data + (first + row) * width;
      const i64 length = smaller(kTile, size - row);
      const float* values;
      if constexpr (std::is_same_v<T, float>) {
        values = tile;
      } else {
        widened.assign(tile, tile + length * width);
        values = widened.data();
      }
      engine.kernels().column_moments(values, length, width, centre.data(), sums.data(),
                                      sums.data() + width);
      for (i64 j = 0; j < width; ++j) part[j].add(sums[j], sums[width + j]);
    }
  });
  for (i64 j = 0; j < width; ++j) {
    const Sums sums = total(parts, size_t(j), size_t(width));
    mean.data[j] = float(centre[j] + sums.values / double(count));
    variance.data[j] = float(sums.variance(double(count)));
  }
}

void moments(const Engine& engine, const AnyArray<const float, const u8>& rows,
             const Array<float>& mean, const Array<float>& variance) {
  std::visit([&](const auto& typed) { moments_of(engine, typed, mean, variance); }, rows);
}

}  // namespace runner
