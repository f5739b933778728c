// Gradient clipping, Adam and Muon on flat buffers: the twin of runner/optim/optimiser.py.
#pragma once

#include <tuple>

#include "kernels/engine.hpp"
#include "kernels/step.hpp"

namespace runner {

struct OptimiserSettings {
  double beta1, beta2, epsilon, max_gradient_norm, muon_momentum, muon_rate;
};

class Optimiser final : public Step {
 public:
  using Matrix = std::tuple<i64, i64, i64>;  // offset in the flat buffers, rows, columns

  // Muon takes `matrices`, which come in the order of their offsets, and Adam all the rest. Each
  // run adds the gradient's norm to `totals`. A gradient that is not finite leaves its worst place
  // in `fault`; while that is not negative, no run changes the weights.
  Optimiser(Engine engine, Array<float> parameters, Array<const float> gradients,
            Array<float> first, Array<float> second, Array<i64> steps, Array<i64> fault,
            Array<const float> learning_rate, const std::vector<Matrix>& matrices,
            OptimiserSettings settings, Array<float> totals);

  void run() override;

 private:
  struct Range {
    i64 offset, count;
  };

  // The iteration works on the tall form of a matrix, [long side, short side] in padded rows, so
  // that neither of its products needs a transposed copy.
  struct Muon {
    i64 offset, rows, columns, long_side, short_side;
    Buffer<float> flat, tall[2], gram, polynomial;
  };

  float gradient_norm();
  template <class Multiply>
  void step_muon(Muon&, float gradient_scale, const Multiply&);

  Engine engine_;
  Array<float> parameters_, first_, second_, totals_;
  Array<const float> gradients_, learning_rate_;
  Array<i64> steps_, fault_;
  OptimiserSettings settings_;
  std::vector<Range> adam_;
  std::vector<Muon> small_, large_;  // one task each; spread over all threads
  std::vector<float> squares_;
};

}  // namespace runner
