// Gather, forward, loss head and backward for a minibatch, one tile at a time, into torch's .grad.
// The plain twin is in runner/backends/eager/fit.py.
#pragma once

#include <map>
#include <optional>

#include "kernels/network.hpp"
#include "kernels/shards.hpp"

namespace runner {

struct HeadNames {
  std::vector<std::string> columns;
  int required_columns;
  std::vector<std::string> coefficients, diagnostics, results;
};

std::map<std::string, HeadNames> head_names(const Engine& engine);

// As in runner/backends/rollout.py. The first axis is the sample, but for `states`.
struct Samples {
  AnyArray<const float, const u8> observations;
  Array<const bool> masks;
  AnyArray<const i64, const float> actions;
  Array<const bool> starts;
  Array<const float> states;  // [env, state]: sample i is env i % envs, at time i / envs
};

class Gradient {
 public:
  // Columns, coefficients and results come in the head's order. A run writes the minibatch's mean
  // of each diagnostic to `latest` and adds it to `totals`, and writes its samples' results.
  Gradient(Engine engine, std::shared_ptr<Network> network, const std::string& head,
           Samples samples, std::vector<std::optional<Array<const float>>> columns,
           std::vector<Array<const float>> coefficients,
           std::vector<std::optional<Array<float>>> results, Array<float> latest,
           Array<float> totals);

  // For a network with state, the rows are whole segments: all times of an env, then the next env.
  void run(const Array<const i64>& rows);

 private:
  struct Minibatch {
    const i64* rows;
    i64 count, tile_rows;
    HeadTile head;
  };
  // A sample may be drawn twice, so threads leave its results here, and one thread stores them.
  struct Kept {
    i64 index;
    float results[kMostNames];
  };
  // A tile's samples, in the order of its rows.
  struct Located {
    i64 count = 0;
    std::vector<i64> indices;
    std::vector<const void*> observations;
  };
  struct Workspace {
    Network::Workspace network;
    Located located[2];  // so that the next tile's rows can be fetched while this one is computed
    Buffer<bool> starts;
    Buffer<float> state;
    Buffer<float> masks, actions, columns, results, gradients;  // [feature, kTile]
  };

  void locate(const i64* rows, i64 count, Located&) const;
  void fit_shard(const Minibatch&, i64 first, i64 count, i64 shard, Workspace&);
  Tile tile_of(const Located& now, const Located& next, Workspace&) const;
  void gather(const i64* indices, const i64* next, i64 upcoming, HeadTile&, Workspace&) const;

  Engine engine_;
  std::shared_ptr<Network> network_;
  const Head* head_ = nullptr;
  Samples samples_;
  i64 count_, envs_;
  i64 steps_, most_sequences_;  // of a tile
  const u8* observations_;
  i64 row_bytes_;
  std::vector<std::optional<Array<const float>>> columns_;
  std::vector<Array<const float>> coefficients_;
  std::vector<std::optional<Array<float>>> results_;
  Array<float> latest_, totals_;
  std::vector<Workspace> workspaces_;
  std::mutex running_;  // guards the growth of what follows
  Shards shards_;
  std::vector<Kept> kept_;
};

}  // namespace runner
