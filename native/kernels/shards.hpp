// A minibatch is cut into shards by its size alone. Each sums its own gradient, and the shards are
// added in order, so the result has the same bits on any number of threads.
#pragma once

#include "kernels/engine.hpp"
#include "kernels/layers/layer.hpp"

namespace runner {

i64 rows_per_shard(i64 rows);
i64 gradient_shards(i64 rows);

class Shards {
 public:
  explicit Shards(const std::vector<GradientBlock>& blocks = {});

  void reserve(i64 count);
  float* gradients(i64 shard) const { return memory_.data() + shard * stride(); }
  float* diagnostics(i64 shard) const { return gradients(shard) + size_; }  // kMostNames sums
  // Adds up `count` shards: gradients into their targets, and diagnostics into `sums`.
  void reduce(const Engine&, i64 count, float* sums) const;

 private:
  i64 stride() const { return size_ + kLineFloats; }

  i64 size_, capacity_ = 0;
  std::vector<GradientBlock> pieces_;  // the blocks, cut into tasks
  Buffer<float> memory_;
};

}  // namespace runner
