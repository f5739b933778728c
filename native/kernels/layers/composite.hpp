// Layers made of layers: the twins of Chain and Branches in runner/policies/layers.py. The parts'
// states and gradients lie one after the other.
#pragma once

#include "kernels/layers/layer.hpp"

namespace runner {

using Layers = std::vector<std::shared_ptr<Layer>>;

class Composite : public Layer {
 public:
  explicit Composite(const Layers& layers) {
    require(!layers.empty(), "there must be a layer");
    for (const auto& layer : layers) {
      require(layer != nullptr, "a layer is missing");
      parts_.push_back({layer, state_size_, shard_size(blocks_)});
      state_size_ += layer->state_size();
      wanted_sequences_ = larger(wanted_sequences_, layer->wanted_sequences());
      append(blocks_, layer->gradient_blocks());
    }
  }

  i64 inputs() const override { return parts_.front().layer->inputs(); }
  i64 state_size() const override { return state_size_; }
  i64 wanted_sequences() const override { return wanted_sequences_; }
  std::vector<GradientBlock> gradient_blocks() const override { return blocks_; }

  void pack(const Kernels& kernels) override {
    for (const Part& part : parts_) part.layer->pack(kernels);
  }

 protected:
  struct Part {
    std::shared_ptr<Layer> layer;
    i64 state_offset, shard_offset;

    // Only one part fetches what is upcoming.
    Tile of(Tile tile, bool fetches = false) const {
      if (tile.state) tile.state += state_offset;
      if (!fetches) tile.upcoming = {};
      return tile;
    }
  };

  i64 widest() const {
    i64 width = 0;
    for (const Part& part : parts_) width = larger(width, part.layer->outputs());
    return width;
  }

  Scratch with_parts(Scratch scratch, i64 rows) const {
    for (const Part& part : parts_) scratch.parts.push_back(part.layer->scratch(rows));
    return scratch;
  }

  std::vector<Part> parts_;

 private:
  std::vector<GradientBlock> blocks_;
  i64 state_size_ = 0, wanted_sequences_ = 1;
};

class Chain final : public Composite {
 public:
  explicit Chain(const Layers& layers) : Composite(layers) {
    for (size_t i = 1; i < layers.size(); ++i) {
      require(layers[i]->inputs() == layers[i - 1]->outputs(),
              "a layer must take what the one before it gives");
    }
  }

  i64 outputs() const override { return parts_.back().layer->outputs(); }
  Scratch scratch(i64 rows) const override {
    return with_parts({rows, {widest(), widest()}}, rows);
  }
  const float* output(const Scratch& s) const override {
    return parts_.back().layer->output(s.parts.back());
  }

  void forward(const Tile& tile, const float* in, const Scratch& s) const override {
    for (size_t i = 0; i < parts_.size(); ++i) {
      parts_[i].layer->forward(parts_[i].of(tile, i == 0), input(i, in, s), s.parts[i]);
    }
  }

  void backward(const Tile& tile, const float* in, const Scratch& s,
                const Gradients& g) const override {
    float* by_outputs = g.by_outputs;
    for (size_t i = parts_.size(); i-- > 0;) {
      const Part& part = parts_[i];
      float* by_inputs = i > 0 ? s[i % 2] : g.by_inputs;
      part.layer->backward(part.of(tile), input(i, in, s), s.parts[i],
                           {by_outputs, by_inputs, g.shard + part.shard_offset, g.first});
      by_outputs = by_inputs;
    }
  }

 private:
  const float* input(size_t i, const float* in, const Scratch& s) const {
    return i > 0 ? parts_[i - 1].layer->output(s.parts[i - 1]) : in;
  }
};

class Branches final : public Composite {
 public:
  explicit Branches(const Layers& layers) : Composite(layers) {
    for (const auto& layer : layers) {
      require(layer->inputs() == inputs(), "branches must take the same inputs");
      outputs_ += layer->outputs();
    }
  }

  i64 outputs() const override { return outputs_; }
  Scratch scratch(i64 rows) const override {
    return with_parts({rows, {outputs_, widest(), inputs()}}, rows);
  }

  void forward(const Tile& tile, const float* in, const Scratch& s) const override {
    float* out = s[kOutputs];
    for (size_t i = 0; i < parts_.size(); ++i) {
      const Layer& layer = *parts_[i].layer;
      layer.forward(parts_[i].of(tile, i + 1 == parts_.size()), in, s.parts[i]);
      tile.kernels.copy_columns(layer.output(s.parts[i]), padded(layer.outputs()), tile.rows(),
                                layer.outputs(), out, padded(outputs_));
      out += layer.outputs();
    }
  }

  void backward(const Tile& tile, const float* in, const Scratch& s,
                const Gradients& g) const override {
    const float* by_outputs = g.by_outputs;
    bool written = false;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const Layer& layer = *parts_[i].layer;
      tile.kernels.copy_columns(by_outputs, padded(outputs_), tile.rows(), layer.outputs(),
                                s[kByOutputs], padded(layer.outputs()));
      by_outputs += layer.outputs();
      const bool wanted =
          g.by_inputs && (layer.reads_inputs() || (!written && i + 1 == parts_.size()));
      float* by_inputs = !wanted ? nullptr : written ? s[kByInputs] : g.by_inputs;
      layer.backward(parts_[i].of(tile), in, s.parts[i],
                     {s[kByOutputs], by_inputs, g.shard + parts_[i].shard_offset, g.first});
      if (wanted && written) {
        tile.kernels.combine(g.by_inputs, 1, by_inputs, 1, tile.rows() * padded(inputs()),
                             g.by_inputs);
      }
      written |= wanted;
    }
  }

 private:
  enum { kOutputs, kByOutputs, kByInputs };

  i64 outputs_ = 0;
};

}  // namespace runner
