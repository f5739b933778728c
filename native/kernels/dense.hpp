// The twin of torch.nn.Linear and the activation that follows it.
#pragma once

#include "kernels/layer.hpp"

namespace runner {

class Dense final : public Layer {
 public:
  Dense(const Array<const float>& weight, const Array<const float>& bias,
        const Array<float>& weight_gradient, const Array<float>& bias_gradient,
        Activation activation)
      : inputs_(weight.axis(1, 2, "weight")),
        outputs_(weight.axis(0, 2, "weight")),
        weight_(weight),
        bias_(bias.expect({outputs_}, "bias")),
        weight_gradient_(weight_gradient.expect(weight.shape, "weight_gradient")),
        bias_gradient_(bias_gradient.expect(bias.shape, "bias_gradient")),
        activation_(activation),
        by_input_((inputs_ + 1) * padded(outputs_)),
        by_output_(outputs_ * padded(inputs_)) {}

  i64 inputs() const override { return inputs_; }
  i64 outputs() const override { return outputs_; }

  std::vector<GradientBlock> gradient_blocks() const override {
    return {{0, outputs_, inputs_, weight_gradient_.data},
            {bias_offset(), 1, outputs_, bias_gradient_.data}};
  }

  void pack(const Kernels& kernels) override {
    kernels.transpose(weight_.data, inputs_, outputs_, inputs_, by_input_.data(), padded(outputs_));
    std::memcpy(packed_bias(), bias_.data, size_t(outputs_) * sizeof(float));
    for (i64 output = 0; output < outputs_; ++output) {
      std::memcpy(by_output_.data() + output * padded(inputs_), weight_.data + output * inputs_,
                  size_t(inputs_) * sizeof(float));
    }
  }

  void forward(const Kernels& kernels, i64 rows, const float* in, float* out,
               Upcoming upcoming) const override {
    const i64 in_row = padded(inputs_), out_row = padded(outputs_);
    kernels.multiply({rows, outputs_, inputs_, in, in_row, 1, by_input_.data(), out_row, out,
                      out_row, packed_bias(), 0, activation_, upcoming});
  }

  void backward(const Kernels& kernels, const BackwardTile& tile) const override {
    const i64 in_row = padded(inputs_), out_row = padded(outputs_);
    float* bias_sums = tile.shard + bias_offset();
    kernels.back_through(activation_, tile.outputs, tile.output_gradients, tile.rows, outputs_,
                         tile.first ? nullptr : bias_sums, bias_sums);
    kernels.multiply({outputs_, inputs_, tile.rows, tile.output_gradients, 1, out_row, tile.inputs,
                      in_row, tile.shard, in_row, tile.first ? nullptr : tile.shard, in_row});
    if (!tile.input_gradients) return;
    kernels.multiply({tile.rows, inputs_, outputs_, tile.output_gradients, out_row, 1,
                      by_output_.data(), in_row, tile.input_gradients, in_row});
  }

 private:
  i64 bias_offset() const { return outputs_ * padded(inputs_); }
  float* packed_bias() const { return by_input_.data() + inputs_ * padded(outputs_); }

  i64 inputs_, outputs_;
  Array<const float> weight_, bias_;
  Array<float> weight_gradient_, bias_gradient_;
  Activation activation_;
  Buffer<float> by_input_;   // [input, output], then the bias: for the forward product
  Buffer<float> by_output_;  // [output, input]: for the backward product
};

}  // namespace runner
