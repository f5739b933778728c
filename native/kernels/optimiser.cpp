#include "kernels/optimiser.hpp"

#include <algorithm>
#include <cmath>

namespace runner {
namespace {

constexpr i64 kFloatsPerTask = 16384;
// A product with at least this many multiply-adds is worth splitting among threads.
constexpr i64 kLargeProduct = 1 << 20;
constexpr i64 kRowsPerTask = 24;

constexpr int kNewtonSchulzSteps = 5;
constexpr float kLinear = 3.4445f, kCubic = -4.775f, kQuintic = 2.0315f;

}  // namespace

Optimiser::Optimiser(Engine engine, Array<float> parameters, Array<const float> gradients,
                     Array<float> first, Array<float> second, Array<i64> steps, Array<i64> fault,
                     Array<const float> learning_rate, const std::vector<Matrix>& matrices,
                     double beta1, double beta2, double epsilon, double max_gradient_norm,
                     double muon_momentum, double muon_rate, Array<float> totals)
    : engine_(std::move(engine)),
      parameters_(parameters),
      first_(first.expect(parameters.shape, "first")),
      second_(second.expect(parameters.shape, "second")),
      totals_(totals.expect({1}, "totals")),
      gradients_(gradients.expect(parameters.shape, "gradients")),
      learning_rate_(learning_rate.expect({}, "learning_rate")),
      steps_(steps.expect({}, "steps")),
      fault_(fault.expect({}, "fault")),
      settings_{beta1, beta2, epsilon, max_gradient_norm, muon_momentum, muon_rate} {
  const i64 size = parameters_.axis(0, 1, "parameters");
  squares_.resize(size_t(divide_up(size, kFloatsPerTask)));
  i64 done = 0;
  const auto adam_until = [&](i64 end) {
    for (; done < end; done += adam_.back().count) {
      adam_.push_back({done, smaller(kFloatsPerTask, end - done)});
    }
  };
  for (const auto& [offset, rows, columns] : matrices) {
    require(offset >= done && offset < size && rows >= 1 && columns >= 1 &&
                rows <= (size - offset) / columns,
            "matrices must lie inside the parameters, in order, and not overlap");
    adam_until(offset);
    done += rows * columns;
    const i64 long_side = larger(rows, columns), short_side = smaller(rows, columns);
    const i64 tall = long_side * padded(short_side), square = short_side * padded(short_side);
    Muon muon{offset, rows, columns, long_side, short_side, Buffer<float>(rows * columns), {}, {}};
    for (Buffer<float>& buffer : muon.tall) buffer = Buffer<float>(tall);
    for (Buffer<float>& buffer : muon.square) buffer = Buffer<float>(square);
    const bool is_large = long_side * short_side * short_side >= kLargeProduct;
    (is_large ? large_ : small_).push_back(std::move(muon));
  }
  adam_until(size);
}

float Optimiser::gradient_norm() {
  engine_.pool().split(gradients_.shape[0], kFloatsPerTask, [&](i64 first, i64 count, int) {
    squares_[first / kFloatsPerTask] =
        engine_.kernels().sum_squares(gradients_.data + first, count);
  });
  double sum = 0;
  for (float square : squares_) sum += square;
  return float(std::sqrt(sum));
}

template <class Multiply>
void Optimiser::step_muon(Muon& muon, float gradient_scale, const Multiply& multiply) {
  const Kernels& kernels = engine_.kernels();
  const i64 size = muon.rows * muon.columns, side = muon.short_side, row = padded(side);
  const float momentum = float(settings_.muon_momentum);
  const float* gradients = gradients_.data + muon.offset;
  float *velocity = first_.data + muon.offset, *flat = muon.flat.data();
  float *x = muon.tall[0].data(), *next = muon.tall[1].data();
  float *gram = muon.square[0].data(), *polynomial = muon.square[1].data();
  float *combined = muon.square[2].data(), *spare = muon.square[3].data();

  kernels.combine(gradients, gradient_scale, velocity, momentum, size, velocity);
  kernels.combine(gradients, gradient_scale, velocity, momentum, size, flat);
  const float shrink = 1 / (std::sqrt(kernels.sum_squares(flat, size)) + 1e-7f);
  const bool wide = muon.rows < muon.columns;
  if (wide) {
    kernels.transpose(flat, muon.columns, muon.rows, muon.columns, x, row);
    kernels.combine(x, shrink, x, 0, muon.long_side * row, x);
  } else {
    for (i64 i = 0; i < muon.rows; ++i) {
      kernels.combine(flat + i * side, shrink, flat + i * side, 0, side, x + i * row);
    }
  }

  // A step is x <- x P, with P = a + b G + c G^2 and G = x' x. The next G is then P G P, which is
  // cheaper for a tall x. That way rounding errors grow twelvefold a step, so G is soon made anew.
  const auto square_product = [&](const float* left, const float* right, float* out) {
    multiply({side, side, side, left, row, 1, right, row, out, row});
  };
  const auto make_polynomial = [&](float* out) {
    square_product(gram, gram, out);
    kernels.combine(gram, kCubic, out, kQuintic, side * row, out);
    for (i64 i = 0; i < side; ++i) out[i * row + i] += kLinear;
  };
  const int steps_per_gram = muon.long_side >= 2 * side ? 3 : 1;
  for (int left = kNewtonSchulzSteps; left > 0; left -= steps_per_gram, std::swap(x, next)) {
    multiply({side, side, muon.long_side, x, 1, row, x, row, gram, row});
    make_polynomial(combined);
    for (int step = 1; step < smaller(left, steps_per_gram); ++step, std::swap(combined, spare)) {
      const float* latest = step == 1 ? combined : polynomial;
      square_product(gram, latest, spare);
      square_product(latest, spare, gram);
      make_polynomial(polynomial);
      square_product(combined, polynomial, spare);
    }
    multiply({muon.long_side, side, side, x, row, 1, combined, row, next, row});
  }

  const float rate = -*learning_rate_.data * float(settings_.muon_rate);
  if (wide) kernels.transpose(x, row, muon.columns, muon.rows, flat, muon.columns);
  for (i64 i = 0; i < muon.rows; ++i) {
    float* weights = parameters_.data + muon.offset + i * muon.columns;
    kernels.combine(wide ? flat + i * muon.columns : x + i * row, rate, weights, 1, muon.columns,
                    weights);
  }
}

void Optimiser::run() {
  const Kernels& kernels = engine_.kernels();
  const auto& s = settings_;
  const float norm = gradient_norm();
  *totals_.data += norm;
  if (*fault_.data < 0 && !std::isfinite(norm)) {
    const auto less_extreme = [](float a, float b) {
      return !std::isnan(a) && !(std::abs(a) >= std::abs(b));
    };
    const float* first = gradients_.data;
    *fault_.data = std::max_element(first, first + gradients_.shape[0], less_extreme) - first;
  }
  if (*fault_.data >= 0) return;
  const float scale = smaller(float(s.max_gradient_norm) / (norm + 1e-6f), 1.0f);
  const double steps = double(*steps_.data = i64(u64(*steps_.data) + 1));
  const AdamStep adam{.gradient_scale = scale,
                      .beta1 = float(s.beta1),
                      .beta2 = float(s.beta2),
                      .one_minus_beta1 = float(1 - s.beta1),
                      .one_minus_beta2 = float(1 - s.beta2),
                      .epsilon = float(s.epsilon),
                      .step_size = float(*learning_rate_.data / (1 - std::pow(s.beta1, steps))),
                      .second_correction = float(1 / std::sqrt(1 - std::pow(s.beta2, steps)))};

  // Even tasks are Muon's matrices and odd ones are Adam's ranges, so each thread gets both kinds.
  const i64 matrices = std::ssize(small_), ranges = std::ssize(adam_);
  const i64 kinds = matrices ? 2 : 1;
  engine_.pool().run(kinds * larger(matrices, ranges), [&](i64 task, int) {
    const i64 i = task / kinds;
    if (task % kinds == 0 && i < matrices) step_muon(small_[i], scale, kernels.multiply);
    if (task % kinds == kinds - 1 && i < ranges) {
      const auto [at, count] = adam_[i];
      kernels.adam(adam, gradients_.data + at, first_.data + at, second_.data + at,
                   parameters_.data + at, count);
    }
  });
  for (Muon& muon : large_) {
    step_muon(muon, scale, [&](const Product& whole) {
      engine_.pool().split(whole.m, kRowsPerTask, [&](i64 first, i64 count, int) {
        Product part = whole;
        part.m = count;
        part.a += first * part.a_row;
        part.c += first * part.c_row;
        kernels.multiply(part);
      });
    });
  }
}

}  // namespace runner
