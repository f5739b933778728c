#include "kernels/network.hpp"

namespace runner {

Choosing::Choosing(Shape choices, i64 parts, Readout readout)
    : choices_(std::move(choices)), parts_(parts), readout_(readout) {
  for (i64 count : choices_) {
    require(count >= 1 && count < i64(1) << 24, "a part must have from 1 to 2^24 choices");
    all_choices_ += count;
  }
  const bool values = readout.kind == Readout::values, discrete = !choices_.empty();
  require(discrete ? parts == std::ssize(choices_) : parts >= 1 && parts < i64(1) << 24,
          "parts must count the choices, or the controls");
  require(discrete ? readout.kind != Readout::squashed : !values,
          "the readout is for another kind of action");
  require(values ? readout.atoms >= 1 && readout.atoms <= kMostAtoms
                 : readout.atoms == 1 && !readout.duelling,
          "only action values have atoms, and at most " + std::to_string(kMostAtoms));
}

ActionSpace Choosing::space() const {
  return {parts_, choices_.empty() ? nullptr : choices_.data(), all_choices_, readout_};
}

i64 Choosing::outputs() const {
  return choices_.empty() ? 2 * parts_ : (all_choices_ + readout_.duelling) * readout_.atoms;
}

Network::Network(const Array<const float>& offset, const Array<const float>& scale,
                 const Array<const float>& limit, std::shared_ptr<Layer> layers, Choosing choosing,
                 const std::optional<Array<const float>>& exploration)
    : layers_(std::move(layers)),
      features_(offset.axis(0, 1, "offset")),
      inputs_(layers_->inputs()),
      outputs_(layers_->outputs()),
      state_size_(layers_->state_size()),
      choosing_(std::move(choosing)),
      exploration_(exploration),
      offset_(offset),
      scale_(scale.expect({features_}, "scale")),
      limit_(limit.expect({}, "limit")),
      padded_offset_(padded(features_)),
      padded_scale_(padded(features_)) {
  if (exploration) exploration->expect({}, "exploration");
  require(features_ <= inputs_, "the layers must take every feature");
  require(action_space().readout.kind == Readout::none ||
              (features_ == inputs_ && outputs_ == choosing_.outputs() + 1),
          "a policy must take the features alone, and give its readout's outputs and a value");
}

Network::Workspace Network::workspace(i64 rows) const {
  return {layers_->scratch(rows), Buffer<float>(rows * padded(inputs_)),
          Buffer<float>(rows * padded(outputs_)), Buffer<float>(outputs_ * kTile)};
}

void Network::pack(const Kernels& kernels) {
  copy_floats(offset_.data, features_, padded_offset_.data());
  copy_floats(scale_.data, features_, padded_scale_.data());
  layers_->pack(kernels);
}

void Network::forward(const Tile& tile, const void* const* rows, bool bytes, Workspace& space,
                      const float* more) const {
  tile.kernels.scale_rows(rows, bytes, tile.rows(), features_, padded_offset_.data(),
                          padded_scale_.data(), *limit_.data, space.inputs.data(), padded(inputs_));
  if (more) {
    tile.kernels.transpose(more, kTile, inputs_ - features_, tile.rows(),
                           space.inputs.data() + features_, padded(inputs_));
  }
  layers_->forward(tile, space.inputs.data(), space.layers);
}

void Network::read_outputs(const Kernels& kernels, i64 first, i64 count, Workspace& space) const {
  const i64 row = padded(outputs_);
  kernels.transpose(layers_->output(space.layers) + first * row, row, count, outputs_,
                    space.outputs.data(), kTile);
}

void Network::write_gradients(const Kernels& kernels, const float* gradients, i64 first, i64 count,
                              Workspace& space) const {
  const i64 row = padded(outputs_);
  kernels.transpose(gradients, kTile, outputs_, count, space.by_outputs.data() + first * row, row);
}

void Network::backward(const Tile& tile, Workspace& space, float* shard, bool first,
                       float* by_inputs) const {
  layers_->backward(tile, space.inputs.data(), space.layers,
                    {space.by_outputs.data(), by_inputs, shard, first});
}

}  // namespace runner
