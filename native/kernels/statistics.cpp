#include "kernels/statistics.hpp"

#include <cmath>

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

// Of every `stride`th part, from `first`.
Sums total(const std::vector<Sums>& parts, size_t first, size_t stride) {
  Sums sums;
  for (size_t i = first; i < parts.size(); i += stride) sums.add(parts[i].values, parts[i].squares);
  return sums;
}

}  // namespace

void gae(const Engine& engine, const Array<const float>& rewards, const Array<const float>& values,
         const Array<const float>& final_values, const Array<const bool>& terminated,
         const Array<const bool>& truncated, float gamma, float gae_lambda, float reward_clip,
         float reward_scale, const Array<float>& advantages, const Array<float>& returns,
         const Array<float>& mean, const Array<float>& variance,
         const Array<float>& explained_variance) {
  const i64 horizon = rewards.axis(0, 2, "rewards"), envs = rewards.axis(1, 2, "rewards");
  values.expect({horizon + 1, envs}, "values");
  final_values.expect(rewards.shape, "final_values");
  terminated.expect(rewards.shape, "terminated");
  truncated.expect(rewards.shape, "truncated");
  advantages.expect(rewards.shape, "advantages");
  returns.expect(rewards.shape, "returns");
  mean.expect({}, "mean");
  variance.expect({}, "variance");
  explained_variance.expect({}, "explained_variance");

  std::vector<Sums> parts(size_t(2 * divide_up(envs, kTile)));  // [tile, advantages and returns]
  engine.pool().split(envs, kTile, [&](i64 first, i64 count, int) {
    const AdvantageTile tile{horizon,
                             count,
                             envs,
                             rewards.data + first,
                             values.data + first,
                             final_values.data + first,
                             terminated.data + first,
                             truncated.data + first,
                             gamma,
                             gae_lambda,
                             reward_clip,
                             reward_scale,
                             advantages.data + first,
                             returns.data + first};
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

void moments(const Engine& engine, const Array<const float>& rows, const Array<float>& mean,
             const Array<float>& variance) {
  const i64 count = rows.axis(0, 2, "rows"), width = rows.axis(1, 2, "rows");
  mean.expect({width}, "mean");
  variance.expect({width}, "variance");

  // Centred on the first row, so that a large mean does not swallow a small spread.
  const i64 piece = round_up(divide_up(count, kMostPieces), kTile);
  std::vector<Sums> parts(size_t(divide_up(count, piece) * width));  // [piece, feature]
  engine.pool().split(count, piece, [&](i64 first, i64 size, int) {
    std::vector<float> sums(size_t(2 * width));
    Sums* part = parts.data() + first / piece * width;
    for (i64 row = 0; row < size; row += kTile) {
      engine.kernels().column_moments(rows.data + (first + row) * width, smaller(kTile, size - row),
                                      width, rows.data, sums.data(), sums.data() + width);
      for (i64 j = 0; j < width; ++j) part[j].add(sums[j], sums[width + j]);
    }
  });
  for (i64 j = 0; j < width; ++j) {
    const Sums sums = total(parts, size_t(j), size_t(width));
    mean.data[j] = float(rows.data[j] + sums.values / double(count));
    variance.data[j] = float(sums.variance(double(count)));
  }
}

}  // namespace runner
