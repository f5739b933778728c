#include "kernels/network.hpp"

namespace runner {

Network::Network(const Array<const float>& offset, const Array<const float>& scale,
                 const Array<const float>& limit, std::vector<std::shared_ptr<Layer>> layers)
    : layers_(std::move(layers)),
      offset_(offset),
      scale_(scale),
      limit_(limit.expect({}, "limit")) {
  require(!layers_.empty(), "a network needs a layer");
  i64 width = offset.axis(0, 1, "offset");
  scale.expect({width}, "scale");
  padded_offset_ = Buffer<float>(padded(width));
  padded_scale_ = Buffer<float>(padded(width));
  for (const auto& layer : layers_) {
    require(layer && layer->inputs() == width, "a layer must take what the one before it gives");
    width = layer->outputs();
    i64 end = shard_offsets_.back();
    for (GradientBlock block : layer->gradient_blocks()) {
      block.offset += shard_offsets_.back();
      end = larger(end, block.offset + block.rows * padded(block.columns));
      blocks_.push_back(block);
    }
    shard_offsets_.push_back(end);
  }
}

Network::Workspace Network::workspace() const {
  Workspace space;
  i64 widest = 0;
  space.activations.emplace_back(kTile * padded(inputs()));
  for (const auto& layer : layers_) {
    space.activations.emplace_back(kTile * padded(layer->outputs()));
    widest = larger(widest, layer->outputs());
  }
  for (Buffer<float>& buffer : space.gradients) buffer = Buffer<float>(kTile * padded(widest));
  space.outputs = Buffer<float>(outputs() * kTile);
  space.output_gradients = Buffer<float>(outputs() * kTile);
  return space;
}

void Network::pack(const Engine& engine) {
  std::memcpy(padded_offset_.data(), offset_.data, size_t(inputs()) * sizeof(float));
  std::memcpy(padded_scale_.data(), scale_.data, size_t(inputs()) * sizeof(float));
  engine.pool().run(std::ssize(layers_),
                    [&](i64 layer, int) { layers_[layer]->pack(engine.kernels()); });
}

void Network::forward(const Kernels& kernels, const float* const* rows, i64 count, Workspace& space,
                      Upcoming upcoming) const {
  kernels.scale_rows(rows, count, inputs(), padded_offset_.data(), padded_scale_.data(),
                     *limit_.data, space.activations[0].data());
  for (size_t i = 0; i < layers_.size(); ++i) {
    layers_[i]->forward(kernels, count, space.activations[i].data(),
                        space.activations[i + 1].data(), i == 0 ? upcoming : Upcoming{});
  }
  kernels.transpose(space.activations.back().data(), padded(outputs()), count, outputs(),
                    space.outputs.data(), kTile);
}

void Network::backward(const Kernels& kernels, i64 count, Workspace& space, float* shard,
                       bool first) const {
  float *by_output = space.gradients[0].data(), *by_input = space.gradients[1].data();
  kernels.transpose(space.output_gradients.data(), kTile, outputs(), count, by_output,
                    padded(outputs()));
  for (size_t i = layers_.size(); i-- > 0; std::swap(by_output, by_input)) {
    layers_[i]->backward(kernels, {.rows = count,
                                   .inputs = space.activations[i].data(),
                                   .outputs = space.activations[i + 1].data(),
                                   .output_gradients = by_output,
                                   .input_gradients = i > 0 ? by_input : nullptr,
                                   .shard = shard + shard_offsets_[i],
                                   .first = first});
  }
}

}  // namespace runner
