#include "kernels/network.hpp"

namespace runner {

Network::Network(const Array<const float>& offset, const Array<const float>& scale,
                 const Array<const float>& limit, std::shared_ptr<Layer> layers, Shape choices)
    : layers_(std::move(layers)),
      inputs_(layers_->inputs()),
      outputs_(layers_->outputs()),
      state_size_(layers_->state_size()),
      choices_(std::move(choices)),
      offset_(offset.expect({inputs_}, "offset")),
      scale_(scale.expect({inputs_}, "scale")),
      limit_(limit.expect({}, "limit")),
      padded_offset_(padded(inputs_)),
      padded_scale_(padded(inputs_)) {
  i64 left = outputs_ - 1;
  for (i64 count : choices_) left = count >= 1 && count <= left ? left - count : -1;
  require(
      choices_.empty() ? left > 0 && left % 2 == 0 : left == 0,
      "a network must give a logit for each choice, or two numbers for each control, and a value");
}

ActionSpace Network::action_space() const {
  if (choices_.empty()) return {outputs_ / 2, nullptr};
  return {std::ssize(choices_), choices_.data()};
}

Network::Workspace Network::workspace(i64 rows) const {
  return {layers_->scratch(rows), Buffer<float>(rows * padded(inputs_)),
          Buffer<float>(rows * padded(outputs_)), Buffer<float>(outputs_ * kTile)};
}

void Network::pack(const Kernels& kernels) {
  copy_floats(offset_.data, inputs_, padded_offset_.data());
  copy_floats(scale_.data, inputs_, padded_scale_.data());
  layers_->pack(kernels);
}

void Network::forward(const Tile& tile, const void* const* rows, bool bytes,
                      Workspace& space) const {
  tile.kernels.scale_rows(rows, bytes, tile.rows(), inputs_, padded_offset_.data(),
                          padded_scale_.data(), *limit_.data, space.inputs.data());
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

void Network::backward(const Tile& tile, Workspace& space, float* shard, bool first) const {
  layers_->backward(tile, space.inputs.data(), space.layers,
                    {space.by_outputs.data(), nullptr, shard, first});
}

}  // namespace runner
