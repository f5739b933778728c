// Recurrent layers: the twins of runner/policies/cells.py. Products that do not depend on the state
// cover all of a tile's steps at once. No gradient goes to the state from before the tile.
#pragma once

#include "kernels/layers/linear.hpp"

namespace runner {

class MinGRU final : public Layer {
 public:
  explicit MinGRU(const Weights& weight) : gates_(weight, {}), width_(gates_.inputs()) {
    weight.values.expect({3 * width_, width_}, "weight");
  }

  i64 inputs() const override { return width_; }
  i64 outputs() const override { return width_; }
  i64 state_size() const override { return width_; }
  std::vector<GradientBlock> gradient_blocks() const override { return gates_.gradient_blocks(); }
  Scratch scratch(i64 rows) const override { return {rows, {width_, 3 * width_, width_, width_}}; }
  void pack(const Kernels& kernels) override { gates_.pack(kernels); }

  void forward(const Tile& tile, const float* in, const Scratch& s) const override {
    gates_.forward(tile, in, s[kGates]);
    tile.kernels.min_gru({tile.steps, tile.sequences, width_, tile.starts, tile.state,
                          tile.state_row, s[kGates], s[kBefore], in, s[kOutputs]});
  }

  void backward(const Tile& tile, const float* in, const Scratch& s,
                const Gradients& g) const override {
    zero_floats(s[kByState], tile.sequences * padded(width_));
    tile.kernels.min_gru_back({tile.steps, tile.sequences, width_, tile.starts, s[kByState],
                               padded(width_), s[kGates], s[kBefore], in, g.by_outputs});
    gates_.back_to_weights(tile, in, s[kGates], g.shard, g.first);
    if (!g.by_inputs) return;
    gates_.back_to_inputs(tile.kernels, tile.rows(), s[kGates], g.by_outputs, g.by_inputs);
  }

 private:
  enum { kOutputs, kGates, kBefore, kByState };

  Linear gates_;
  i64 width_;
};

class LSTM final : public Layer {
 public:
  LSTM(const Weights& input_weight, const Weights& bias, const Weights& state_weight)
      : from_input_(input_weight, bias),
        from_state_(state_weight, {}),
        width_(from_state_.inputs()) {
    state_weight.values.expect({4 * width_, width_}, "state_weight");
    bias.values.expect({4 * width_}, "bias");
  }

  i64 inputs() const override { return from_input_.inputs(); }
  i64 outputs() const override { return width_; }
  i64 state_size() const override { return 2 * width_; }
  // Each step reads the whole of a matrix that is too large for the first cache level.
  i64 wanted_sequences() const override { return 16; }

  std::vector<GradientBlock> gradient_blocks() const override {
    std::vector<GradientBlock> blocks = from_input_.gradient_blocks();
    append(blocks, from_state_.gradient_blocks());
    return blocks;
  }

  Scratch scratch(i64 rows) const override {
    return {rows, {width_, 4 * width_, width_, width_, 2 * width_, width_}};
  }

  void pack(const Kernels& kernels) override {
    from_input_.pack(kernels);
    from_state_.pack(kernels);
  }

  void forward(const Tile& tile, const float* in, const Scratch& s) const override {
    from_input_.forward(tile, in, s[kGates]);
    for (i64 step = 0; step < tile.steps; ++step) {
      const CellTile cell = at(tile, step, s, s[kOutputs], tile.state, tile.state_row);
      float* before = s[kHBefore] + step * tile.sequences * padded(width_);
      pass_on(tile.kernels, cell, tile.state, tile.state_row, before, padded(width_));
      from_state_.add_forward(tile.kernels, tile.sequences, before, cell.gates);
      tile.kernels.lstm(cell);
    }
  }

  void backward(const Tile& tile, const float* in, const Scratch& s,
                const Gradients& g) const override {
    const i64 state_row = padded(2 * width_);
    zero_floats(s[kByState], tile.sequences * state_row);
    for (i64 step = tile.steps - 1;; --step) {
      const CellTile cell = at(tile, step, s, g.by_outputs, s[kByState], state_row);
      tile.kernels.lstm_back(cell);
      if (step == 0) break;
      from_state_.back_to_inputs(tile.kernels, tile.sequences, cell.gates, nullptr, s[kByH]);
      pass_on(tile.kernels, cell, s[kByH], padded(width_), s[kByState], state_row);
    }
    from_input_.back_to_weights(tile, in, s[kGates], g.shard, g.first);
    from_state_.back_to_weights(tile, s[kHBefore], s[kGates], g.shard + state_offset_, g.first);
    if (!g.by_inputs) return;
    from_input_.back_to_inputs(tile.kernels, tile.rows(), s[kGates], nullptr, g.by_inputs);
  }

 private:
  enum { kOutputs, kGates, kHBefore, kCBefore, kByState, kByH };

  CellTile at(const Tile& tile, i64 step, const Scratch& s, float* outputs, float* state,
              i64 state_row) const {
    const i64 row = step * tile.sequences;
    return {1,
            tile.sequences,
            width_,
            tile.starts ? tile.starts + row : nullptr,
            state,
            state_row,
            s[kGates] + row * padded(4 * width_),
            s[kCBefore] + row * padded(width_),
            nullptr,
            outputs + row * padded(width_)};
  }

  // Takes h, or the gradient by it, across the start of a step: zero where an episode starts.
  void pass_on(const Kernels& kernels, const CellTile& cell, const float* from, i64 from_row,
               float* to, i64 to_row) const {
    kernels.copy_columns(from, from_row, cell.sequences, width_, to, to_row);
    for (i64 i = 0; cell.starts && i < cell.sequences; ++i) {
      if (cell.starts[i]) zero_floats(to + i * to_row, width_);
    }
  }

  Linear from_input_, from_state_;
  i64 width_;
  i64 state_offset_ = shard_size(from_input_.gradient_blocks());
};

}  // namespace runner
