// Gather, forward, loss head and backward for a minibatch, one tile at a time, into torch's .grad.
// The plain twin is runner/backends/eager/gradient.py.
//
// The minibatch is cut into shards by its size alone. Each sums its own gradient, and the shards
// are added in order, so the result has the same bits on any number of threads.
#pragma once

#include <map>
#include <variant>

#include "kernels/network.hpp"

namespace runner {

struct HeadNames {
  std::vector<std::string> columns, coefficients, diagnostics;
};

std::map<std::string, HeadNames> head_names(const Engine& engine);
i64 gradient_shards(i64 rows);

class Gradient {
 public:
  using Column = std::variant<Array<const float>, Array<const i64>>;

  // Columns and coefficients come in the head's order. Each run adds the minibatch's mean of each
  // diagnostic to `totals`.
  Gradient(Engine engine, std::shared_ptr<Network> network, const std::string& head,
           Array<const float> inputs, std::vector<Column> columns,
           std::vector<Array<const float>> coefficients, Array<float> totals);

  void run(const Array<const i64>& rows);

 private:
  struct Workspace {
    Network::Workspace network;
    Buffer<float> columns;
  };

  void locate(const i64* rows, i64 count, i64* checked, const float** inputs) const;
  // `known` rows may be read: those past `count` are only fetched, for the next shard.
  void fit_shard(const i64* rows, i64 count, i64 known, HeadTile head, float* shard,
                 Workspace&) const;
  void reduce(i64 shards, i64 rows);
  i64 shard_stride() const { return network_->shard_size() + kLineFloats; }

  Engine engine_;
  std::shared_ptr<Network> network_;
  const Head* head_ = nullptr;
  Array<const float> inputs_;
  i64 samples_;
  std::vector<Column> columns_;
  std::vector<Array<const float>> coefficients_;
  Array<float> totals_;
  std::vector<Workspace> workspaces_;
  std::vector<GradientBlock> pieces_;  // the gradient blocks, cut into tasks
  std::mutex running_;                 // guards the growth of shards_
  Buffer<float> shards_;               // [shard, gradients then diagnostics]
  i64 shard_capacity_ = 0;
};

}  // namespace runner
