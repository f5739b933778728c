// The three products of a torch.nn.Linear, for the layers that hold one.
#pragma once

#include <optional>

#include "kernels/layers/layer.hpp"

namespace runner {

// A torch parameter and its .grad.
struct Weights {
  Array<const float> values;
  Array<float> gradient;

  Weights(const Array<const float>& given, const Array<float>& its_gradient)
      : values(given), gradient(its_gradient.expect(given.shape, "gradient")) {}
};

class Linear {
 public:
  Linear(const Weights& weight, const std::optional<Weights>& bias)
      : inputs_(weight.values.axis(1, 2, "weight")),
        outputs_(weight.values.axis(0, 2, "weight")),
        weight_(weight),
        bias_(bias),
        by_input_((inputs_ + 1) * padded(outputs_)),
        by_output_(outputs_ * padded(inputs_)) {
    if (bias) bias->values.expect({outputs_}, "bias");
  }

  i64 inputs() const { return inputs_; }
  i64 outputs() const { return outputs_; }

  std::vector<GradientBlock> gradient_blocks() const {
    std::vector<GradientBlock> blocks{{0, outputs_, inputs_, weight_.gradient.data}};
    if (bias_) append(blocks, {{0, 1, outputs_, bias_->gradient.data}});
    return blocks;
  }

  void pack(const Kernels& kernels) {
    const float* weight = weight_.values.data;
    kernels.transpose(weight, inputs_, outputs_, inputs_, by_input_.data(), padded(outputs_));
    if (bias_) copy_floats(bias_->values.data, outputs_, packed_bias());
    for (i64 output = 0; output < outputs_; ++output) {
      copy_floats(weight + output * inputs_, inputs_, by_output_.data() + output * padded(inputs_));
    }
  }

  void forward(const Tile& tile, const float* in, float* out, bool relu = false) const {
    multiply(tile.kernels, {tile.rows(), outputs_, inputs_, in, padded(inputs_), 1,
                            by_input_.data(), padded(outputs_), out, padded(outputs_),
                            bias_ ? packed_bias() : nullptr, 0, relu, tile.upcoming});
  }

  // Without the bias.
  void add_forward(const Kernels& kernels, i64 rows, const float* in, float* out) const {
    const i64 out_row = padded(outputs_);
    multiply(kernels, {rows, outputs_, inputs_, in, padded(inputs_), 1, by_input_.data(), out_row,
                       out, out_row, out, out_row});
  }

  // by_inputs = start + by_outputs W, where `start` may be null.
  void back_to_inputs(const Kernels& kernels, i64 rows, const float* by_outputs, const float* start,
                      float* by_inputs) const {
    const i64 in_row = padded(inputs_);
    multiply(kernels, {rows, inputs_, outputs_, by_outputs, padded(outputs_), 1, by_output_.data(),
                       in_row, by_inputs, in_row, start, in_row});
  }

  // `relu_outputs`, which needs a bias, first takes `by_outputs` back through that ReLU.
  void back_to_weights(const Tile& tile, const float* in, float* by_outputs, float* shard,
                       bool first, const float* relu_outputs = nullptr) const {
    const i64 in_row = padded(inputs_), out_row = padded(outputs_);
    float* sums = shard + outputs_ * in_row;
    for (i64 row = 0; bias_ && row < tile.rows(); row += kTile) {
      tile.kernels.back_through(relu_outputs ? relu_outputs + row * out_row : nullptr,
                                by_outputs + row * out_row, smaller(kTile, tile.rows() - row),
                                outputs_, first && row == 0 ? nullptr : sums, sums);
    }
    if (tile.frozen) return;
    multiply(tile.kernels, {outputs_, inputs_, tile.rows(), by_outputs, 1, out_row, in, in_row,
                            shard, in_row, first ? nullptr : shard, in_row});
  }

 private:
  static constexpr i64 kMostDepth = 128;

  // In blocks whose panel of `b` fits the first cache level, and whose rows of `a` the second. The
  // order of each sum stays as it is.
  static void multiply(const Kernels& kernels, const Product& whole) {
    const i64 depth = divide_up(whole.k, divide_up(whole.k, kMostDepth));
    for (i64 done = 0; done < whole.k; done += depth) {
      for (i64 row = 0; row < whole.m; row += kTile) {
        Product part = whole;
        part.m = smaller(kTile, whole.m - row);
        part.k = smaller(depth, whole.k - done);
        part.a += row * whole.a_row + done * whole.a_column;
        part.b += done * whole.b_row;
        part.c += row * whole.c_row;
        if (done > 0) part.start = whole.c, part.start_row = whole.c_row;
        if (part.start) part.start += row * part.start_row;
        part.relu &= done + depth >= whole.k;
        part.upcoming.count = done > 0 ? 0 : smaller(kTile, whole.upcoming.count - row);
        if (part.upcoming.count > 0) part.upcoming.rows += row;
        kernels.multiply(part);
      }
    }
  }

  float* packed_bias() const { return by_input_.data() + inputs_ * padded(outputs_); }

  i64 inputs_, outputs_;
  Weights weight_;
  std::optional<Weights> bias_;
  Buffer<float> by_input_;   // [input, output], then the bias: for the forward product
  Buffer<float> by_output_;  // [output, input]: for the backward product
};

}  // namespace runner
