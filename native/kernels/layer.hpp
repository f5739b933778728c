// A fused network is a list of layers. Each works on a tile of samples in padded rows,
// [sample, feature], and reads torch's own parameter memory.
#pragma once

#include "core/array.hpp"
#include "kernels/table.hpp"

namespace runner {

// A parameter's gradient: where it lies, in padded rows, in a layer's part of a shard, and where
// the sum over shards goes.
struct GradientBlock {
  i64 offset, rows, columns;
  float* target;
};

struct BackwardTile {
  i64 rows;
  const float *inputs, *outputs;
  float* output_gradients;  // may be overwritten
  float* input_gradients;   // null where nobody needs them
  float* shard;             // the layer's parameter gradients
  bool first;               // of the shard's tiles: write, do not add
};

class Layer {
 public:
  virtual ~Layer() = default;

  virtual i64 inputs() const = 0;
  virtual i64 outputs() const = 0;
  virtual std::vector<GradientBlock> gradient_blocks() const = 0;

  // Copies the parameters into the layout that the kernels read. Called after they change.
  virtual void pack(const Kernels&) = 0;
  virtual void forward(const Kernels&, i64 rows, const float* in, float* out, Upcoming) const = 0;
  virtual void backward(const Kernels&, const BackwardTile&) const = 0;
};

}  // namespace runner
