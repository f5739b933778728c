// Input scaling, layers, and for a policy the kind of action that their outputs describe.
#pragma once

#include <optional>

#include "kernels/engine.hpp"
#include "kernels/layers/layer.hpp"

namespace runner {

// An ActionSpace, checked, with its memory.
class Choosing {
 public:
  // `choices` has each part's count for a discrete action, and is empty for a continuous one.
  Choosing(Shape choices, i64 parts, Readout readout);

  ActionSpace space() const;
  const Shape& choices() const { return choices_; }
  i64 outputs() const;  // that a policy gives, beside its value

 private:
  Shape choices_;
  i64 parts_, all_choices_ = 0;
  Readout readout_;
};

class Network {
 public:
  // One thread's memory for a tile.
  struct Workspace {
    Scratch layers;
    Buffer<float> inputs, by_outputs;  // in padded rows
    Buffer<float> outputs;             // [output, kTile], as distributions take them
  };

  // The layers may take further inputs after the scaled features. `exploration` is for a policy of
  // action values.
  Network(const Array<const float>& offset, const Array<const float>& scale,
          const Array<const float>& limit, std::shared_ptr<Layer> layers, Choosing choosing,
          const std::optional<Array<const float>>& exploration = {});

  const Layer& layers() const { return *layers_; }
  i64 features() const { return features_; }
  i64 inputs() const { return inputs_; }
  i64 outputs() const { return outputs_; }
  i64 state_size() const { return state_size_; }
  const Shape& choices() const { return choosing_.choices(); }
  ActionSpace action_space() const { return choosing_.space(); }
  float exploration() const { return exploration_ ? *exploration_->data : 0; }
  Workspace workspace(i64 rows) const;

  void pack(const Kernels&);
  // `rows` point to observations: of u8 where `bytes` is set, and otherwise of float. `more` has
  // any further inputs of up to kTile rows, [input, kTile].
  void forward(const Tile&, const void* const* rows, bool bytes, Workspace&,
               const float* more = nullptr) const;
  // Turns up to kTile rows of what forward gave into workspace.outputs.
  void read_outputs(const Kernels&, i64 first, i64 count, Workspace&) const;
  // Takes the gradients by those, [output, kTile], for backward.
  void write_gradients(const Kernels&, const float* gradients, i64 first, i64 count,
                       Workspace&) const;
  // `by_inputs`, in padded rows, may be null.
  void backward(const Tile&, Workspace&, float* shard, bool first,
                float* by_inputs = nullptr) const;

 private:
  std::shared_ptr<Layer> layers_;
  i64 features_, inputs_, outputs_, state_size_;
  Choosing choosing_;
  std::optional<Array<const float>> exploration_;
  Array<const float> offset_, scale_, limit_;
  Buffer<float> padded_offset_, padded_scale_;
};

// [row, width] into [width, kTile], as floats.
template <class T, class Row>
void to_columns(const T* table, i64 width, i64 count, Row row, float* out) {
  for (i64 j = 0; j < width; ++j) {
    for (i64 i = 0; i < count; ++i) out[j * kTile + i] = float(table[row(i) * width + j]);
  }
}

}  // namespace runner
