// Input scaling and a list of layers, run on one tile of samples at a time.
#pragma once

#include "kernels/engine.hpp"
#include "kernels/layer.hpp"

namespace runner {

class Network {
 public:
  // One thread's memory for a tile.
  struct Workspace {
    std::vector<Buffer<float>> activations;   // the scaled inputs, then each layer's outputs
    Buffer<float> gradients[2];               // by a layer's outputs and by its inputs, in turn
    Buffer<float> outputs, output_gradients;  // [output, kTile], as heads take them
  };

  Network(const Array<const float>& offset, const Array<const float>& scale,
          const Array<const float>& limit, std::vector<std::shared_ptr<Layer>> layers);

  i64 inputs() const { return layers_.front()->inputs(); }
  i64 outputs() const { return layers_.back()->outputs(); }
  i64 shard_size() const { return shard_offsets_.back(); }
  const std::vector<GradientBlock>& gradient_blocks() const { return blocks_; }
  Workspace workspace() const;

  void pack(const Engine& engine);
  // From up to kTile rows of observations to workspace.outputs.
  void forward(const Kernels&, const float* const* rows, i64 count, Workspace&,
               Upcoming = {}) const;
  // From workspace.output_gradients to the parameters' gradients in `shard`.
  void backward(const Kernels&, i64 count, Workspace&, float* shard, bool first) const;

 private:
  std::vector<std::shared_ptr<Layer>> layers_;
  Array<const float> offset_, scale_, limit_;
  Buffer<float> padded_offset_, padded_scale_;
  std::vector<i64> shard_offsets_{0};
  std::vector<GradientBlock> blocks_;
};

}  // namespace runner
