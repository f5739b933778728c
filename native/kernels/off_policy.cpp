#include "kernels/off_policy.hpp"

#include <cmath>

#include "core/random.hpp"

namespace runner {
namespace {

// Runs `body` on the calling thread, whose cache holds the weights. It goes through the pool only
// so that denormals are flushed to zero.
template <class Body>
void run_on_caller(const Engine& engine, const Body& body) {
  engine.pool().run(1, [&](i64, int) { body(); });
}

void add_noise(const Engine& engine, const float* means, const Array<const float>& sizes,
               const Array<const float>& rows, const Array<const float>& columns,
               const Array<float>& out) {
  const i64 height = rows.axis(0, 1, "rows"), width = columns.axis(0, 1, "columns");
  out.expect(sizes.expect({height, width}, "the matrix").shape, "the result");
  const auto root = [](float x) { return std::copysign(std::sqrt(std::abs(x)), x); };
  thread_local std::vector<float> roots;
  roots.resize(size_t(height + width));
  std::transform(rows.data, rows.data + height, roots.begin(), root);
  std::transform(columns.data, columns.data + width, roots.begin() + height, root);
  const float *row_noise = roots.data(), *column_noise = row_noise + height;
  run_on_caller(engine, [&] {
    // A bias is one column, and runs much faster as one row.
    width == 1 ? engine.kernels().add_outer(means, sizes.data, column_noise, 1, row_noise, height,
                                            out.data)
               : engine.kernels().add_outer(means, sizes.data, row_noise, height, column_noise,
                                            width, out.data);
  });
}

}  // namespace

void blend(const Engine& engine, const Array<const float>& source, const Array<const float>& target,
           const Array<const i64>& clock, float share, i64 interval, const Array<float>& blended) {
  const i64 count = source.axis(0, 1, "source");
  blended.expect(target.expect({count}, "target").shape, "blended");
  require(interval >= 1, "interval must be 1 or more");
  if (*clock.expect({}, "clock").data % interval) share = 0;
  if (share == 0 && blended.data == target.data) return;
  run_on_caller(engine, [&] {
    engine.kernels().combine(source.data, share, target.data, 1 - share, count, blended.data);
  });
}

void perturb(const Engine& engine, const Array<const float>& means,
             const Array<const float>& deviations, const Array<const float>& rows,
             const Array<const float>& columns, const Array<float>& weights) {
  add_noise(engine, means.expect(deviations.shape, "means").data, deviations, rows, columns,
            weights);
}

void grad_deviations(const Engine& engine, const Array<const float>& grad_weights,
                     const Array<const float>& rows, const Array<const float>& columns,
                     const Array<float>& gradient) {
  add_noise(engine, nullptr, grad_weights, rows, columns, gradient);
}

void normals(const Engine& engine, const Array<const i64>& key, const Array<const i64>& places,
             const Array<float>& values, const Array<i64>& next_key) {
  next_key.expect(key.expect({3}, "key").shape, "next_key");
  const i64 count = places.axis(0, 1, "places");
  values.expect({count, 4}, "values");
  const Stream stream(key.data);
  for (i64 i = 0; i < count; ++i) {
    const RandomBlock block = stream.at(u32(places.data[i]));
    for (int word = 0; word < 4; ++word) values.data[4 * i + word] = unit_float(block.word[word]);
  }
  engine.kernels().normal_quantiles(values.data, 4 * count);
  stream.write_next(next_key.data);
}

}  // namespace runner
