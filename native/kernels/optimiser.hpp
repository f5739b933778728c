// Gradient clipping, Adam and Muon. The torch version is runner/optim/optimiser.py.
#pragma once

#include <tuple>

#include "kernels/dispatch.hpp"
#include "kernels/program.hpp"

namespace runner {

class Optimiser final : public Step {
 public:
  using Matrix = std::tuple<i64, i64, i64>;  // offset in the flat buffers, rows, columns

  // Muon updates `matrices`, which are sorted by offset, and Adam updates the rest. Each run adds
  // the gradient's norm to `totals`. If the gradient is not finite, `fault` gets the index of its
  // worst element, and no run changes the weights until `fault` is negative again.
  Optimiser(Engine engine, Array<float> parameters, Array<const float> gradients,
            Array<float> first, Array<float> second, Array<i64> steps, Array<i64> fault,
            Array<const float> learning_rate, const std::vector<Matrix>& matrices, double beta1,
            double beta2, double epsilon, double max_gradient_norm, double muon_momentum,
            double muon_rate, Array<float> totals);

  void run() override;

 private:
  struct Range {
    i64 offset, count;
  };

  // The iteration works on the tall form of a matrix, [long side, short side] in padded rows, so
  // that neither of its products needs a transposed copy.
  struct Muon {
    i64 offset, rows, columns, long_side, short_side;
    Buffer<float> flat, tall[2], square[4];
  };

  float gradient_norm();
  template <class Multiply>
  void step_muon(Muon&, float gradient_scale, const Multiply&);

  Engine engine_;
  Array<float> parameters_, first_, second_, totals_;
  Array<const float> gradients_, learning_rate_;
  Array<i64> steps_, fault_;
  struct {
    double beta1, beta2, epsilon, max_gradient_norm, muon_momentum, muon_rate;
  } settings_;
  std::vector<Range> adam_;
  std::vector<Muon> small_, large_;  // a small matrix is one task, and a large one is split
  std::vector<float> squares_;
};

}  // namespace runner
