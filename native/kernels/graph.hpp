// Networks and heads, forward and backward, one tile of a batch at a time, into torch's .grad.
// runner/backends/fused/trace.py records the nodes from the Python, which autograd runs otherwise.
#pragma once

#include <map>

#include "kernels/network.hpp"
#include "kernels/shards.hpp"
#include "kernels/step.hpp"

namespace runner {

// Each node gives values, which are numbered from 0 in the order of the nodes. A value is
// [feature, kTile], and so is the gradient by it.
struct Given {
  AnyArray<const float, const i64, const bool> rows;  // [sample, feature]
};

struct Forward {
  std::shared_ptr<Network> network;
  Array<const float> observations;
  std::optional<i64> more;  // the value that has the network's further inputs
  bool differentiated, learns;
};

struct Call {
  std::string function;
  std::vector<i64> inputs;
  std::optional<Choosing> choosing;
  std::vector<float> settings;
  bool differentiated;
};

using Node = std::variant<Given, Forward, Call>;

struct FunctionNames {
  std::vector<std::string> inputs, results, settings, diagnostics;
};

std::map<std::string, FunctionNames> function_names(const Engine& engine);

class Graph final : public Step {
 public:
  // The last node is the loss, and no other is one. A run writes the values that are `kept`, each
  // to [sample], and adds the batch's mean of each diagnostic to `totals`.
  Graph(Engine engine, i64 rows, const std::vector<Node>& nodes, std::map<i64, Array<float>> kept,
        Array<float> totals);

  void run() override;

 private:
  struct Value {
    i64 width, offset;  // in a workspace's values, and in its gradients
    bool differentiated;
  };
  struct Pass : Forward {
    i64 value;
    i64 shard_offset;  // where it learns
    bool opens;        // backward, it is the first of its network's passes
  };
  struct Head : Call {
    const Function* twin;
    i64 first_value;
  };
  struct Input : Given {
    i64 value;
  };
  using Planned = std::variant<Input, Pass, Head>;
  struct Workspace {
    Buffer<float> values, gradients;
    Buffer<float> by_inputs, by_more, unwanted;  // the last is a shard for frozen networks
    std::vector<std::optional<Network::Workspace>> networks;  // by node
  };
  struct Piece {
    i64 first, rows, shard;
    bool opens;  // its shard
    Workspace& space;
    size_t node;
  };

  i64 add_value(i64 width, bool differentiated);
  const Value& value(i64 number) const;
  Planned plan(const Given&);
  Planned plan(const Forward&);
  Planned plan(const Call&);
  Workspace workspace() const;

  void fit(Piece) const;
  void forward(const Input&, const Piece&) const;
  void forward(const Pass&, const Piece&) const;
  void forward(const Head& head, const Piece& piece) const {
    head.twin->forward(tile_of(head, piece));
  }
  void backward(const Input&, const Piece&) const {}
  void backward(const Pass&, const Piece&) const;
  void backward(const Head&, const Piece&) const;
  CallTile tile_of(const Head&, const Piece&) const;

  Engine engine_;
  i64 rows_, floats_ = 0;
  std::vector<Value> values_;
  std::vector<Planned> nodes_;
  std::vector<Network*> networks_;  // each once
  std::vector<GradientBlock> blocks_;
  std::map<i64, Array<float>> kept_;
  Array<float> totals_;
  Shards shards_;
  std::vector<Workspace> workspaces_;
};

}  // namespace runner
