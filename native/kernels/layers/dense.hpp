// Layers without state.
#pragma once

#include "kernels/layers/linear.hpp"

namespace runner {

// The twin of torch.nn.Linear, and of a ReLU after it, which then needs no pass of its own.
class Dense final : public Layer {
 public:
  Dense(const Weights& weight, const std::optional<Weights>& bias, bool relu)
      : linear_(weight, bias), relu_(relu) {
    require(bias || !relu, "only a layer with a bias takes a ReLU in");
  }

  i64 inputs() const override { return linear_.inputs(); }
  i64 outputs() const override { return linear_.outputs(); }
  std::vector<GradientBlock> gradient_blocks() const override { return linear_.gradient_blocks(); }
  void pack(const Kernels& kernels) override { linear_.pack(kernels); }

  void forward(const Tile& tile, const float* in, const Scratch& scratch) const override {
    linear_.forward(tile, in, scratch[0], relu_);
  }

  void backward(const Tile& tile, const float* in, const Scratch& scratch,
                const Gradients& g) const override {
    linear_.back_to_weights(tile, in, g.by_outputs, g.shard, g.first, relu_ ? scratch[0] : nullptr);
    if (!g.by_inputs) return;
    linear_.back_to_inputs(tile.kernels, tile.rows(), g.by_outputs, nullptr, g.by_inputs);
  }

 private:
  Linear linear_;
  bool relu_;
};

// The twin of torch.nn.ReLU, Tanh and GELU.
class Activate final : public Layer {
 public:
  Activate(Activation activation, i64 width) : activation_(activation), width_(width) {
    require(width >= 1 && width < i64(1) << 31, "width is out of range");
  }

  i64 inputs() const override { return width_; }
  i64 outputs() const override { return width_; }
  Scratch scratch(i64 rows) const override { return {rows, {width_, width_}}; }

  void forward(const Tile& tile, const float* in, const Scratch& scratch) const override {
    tile.kernels.activate(activation_, in, tile.rows(), width_, scratch[0], scratch[1]);
  }

  void backward(const Tile& tile, const float*, const Scratch& scratch,
                const Gradients& g) const override {
    if (g.by_inputs)
      tile.kernels.product_of(g.by_outputs, scratch[1], tile.rows(), width_, g.by_inputs);
  }

 private:
  Activation activation_;
  i64 width_;
};

// The twin of Constants in runner/policies/layers.py.
class Constants final : public Layer {
 public:
  Constants(const Weights& values, i64 inputs)
      : values_(values), inputs_(inputs), outputs_(values.values.axis(0, 1, "values")) {
    require(inputs >= 1 && inputs < i64(1) << 31, "inputs is out of range");
  }

  i64 inputs() const override { return inputs_; }
  i64 outputs() const override { return outputs_; }
  bool reads_inputs() const override { return false; }
  std::vector<GradientBlock> gradient_blocks() const override {
    return {{0, 1, outputs_, values_.gradient.data}};
  }

  void forward(const Tile& tile, const float*, const Scratch& scratch) const override {
    tile.kernels.copy_columns(values_.values.data, 0, tile.rows(), outputs_, scratch[0],
                              padded(outputs_));
  }

  void backward(const Tile& tile, const float*, const Scratch&, const Gradients& g) const override {
    tile.kernels.back_through(nullptr, g.by_outputs, tile.rows(), outputs_,
                              g.first ? nullptr : g.shard, g.shard);
    if (g.by_inputs) zero_floats(g.by_inputs, tile.rows() * padded(inputs_));
  }

 private:
  Weights values_;
  i64 inputs_, outputs_;
};

}  // namespace runner
