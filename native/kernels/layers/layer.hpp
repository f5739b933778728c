// A fused network is a tree of layers. Each works on a tile of samples in padded rows,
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

// Rows are [step, sequence]. A network without state sees each sample as a sequence of one step.
struct Tile {
  const Kernels& kernels;
  i64 steps, sequences;
  const bool* starts = nullptr;  // by row: the state is zero before it. Null for none
  float* state = nullptr;        // [sequence, state_row]; forward leaves the last step's in it
  i64 state_row = 0;
  Upcoming upcoming = {};
  bool frozen = false;  // backward, only the gradients by the inputs are wanted

  i64 rows() const { return steps * sequences; }
};

struct Gradients {
  float* by_outputs;  // may be overwritten
  float* by_inputs;   // null where nobody needs them
  float* shard;       // the layer's parameter gradients
  bool first;         // of the shard's tiles: write, do not add
};

// One thread's memory for a layer: what forward leaves for backward.
struct Scratch {
  std::vector<Buffer<float>> buffers;
  std::vector<Scratch> parts;

  // A buffer of `rows` padded rows for each width.
  Scratch(i64 rows, const Shape& widths) {
    for (i64 width : widths) buffers.emplace_back(rows * padded(width));
  }
  Scratch(Scratch&&) = default;
  float* operator[](size_t index) const { return buffers[index].data(); }
};

class Layer {
 public:
  virtual ~Layer() = default;

  virtual i64 inputs() const = 0;
  virtual i64 outputs() const = 0;
  virtual bool reads_inputs() const { return true; }
  virtual i64 state_size() const { return 0; }
  // Sequences that a tile needs for the products of single steps to run at full speed.
  virtual i64 wanted_sequences() const { return 1; }
  virtual std::vector<GradientBlock> gradient_blocks() const { return {}; }
  virtual Scratch scratch(i64 rows) const { return {rows, {outputs()}}; }
  // Where forward leaves the outputs.
  virtual const float* output(const Scratch& scratch) const { return scratch[0]; }

  // Copies the parameters into the layout that the kernels read. Called after they change.
  virtual void pack(const Kernels&) {}
  virtual void forward(const Tile&, const float* in, const Scratch&) const = 0;
  // `in` and the scratch are as forward left them.
  virtual void backward(const Tile&, const float* in, const Scratch&, const Gradients&) const = 0;
};

inline i64 shard_size(const std::vector<GradientBlock>& blocks) {
  return blocks.empty() ? 0
                        : blocks.back().offset + blocks.back().rows * padded(blocks.back().columns);
}

// Places `more` after `blocks` in a shard.
inline void append(std::vector<GradientBlock>& blocks, const std::vector<GradientBlock>& more) {
  const i64 end = shard_size(blocks);
  for (GradientBlock block : more) {
    block.offset += end;
    blocks.push_back(block);
  }
}

inline void copy_floats(const float* from, i64 count, float* to) {
  std::memcpy(to, from, size_t(count) * sizeof(float));
}

inline void zero_floats(float* to, i64 count) { std::memset(to, 0, size_t(count) * sizeof(float)); }

}  // namespace runner
