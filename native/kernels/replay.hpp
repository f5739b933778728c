// The replay buffer's CPU kernels. The torch version is runner/replay/torch_ops.py.
#pragma once

#include <optional>

#include "core/env_batch.hpp"
#include "kernels/program.hpp"
#include "kernels/sum_tree.hpp"

namespace runner {

struct ReplayStorage {
  using Rows = AnyArray<float, short, u8>;  // short holds the bits of a bfloat16

  Rows observations, next_observations;
  Actions actions;
  Array<bool> next_masks;
  Array<float> rewards;
  Array<bool> terminated, ended;
  Array<i64> episodes, playing;
  Array<float> tree, largest, beta;
  Array<i64> inserted, rejected, key;
};

struct ReplaySettings {
  float alpha, epsilon, gamma;
  i64 n_step;
  std::optional<Goal> goal;  // for hindsight
  bool final_goal;
  float relabelled;  // the share of samples
};

struct ReplayBatch {
  Array<float> observations;
  Actions actions;
  Array<float> returns, discounts, next_observations;
  Array<bool> next_masks;
};

class Replay : public std::enable_shared_from_this<Replay> {
 public:
  using NewRows = AnyArray<const float, const u8>;

  Replay(std::shared_ptr<Pool> pool, ReplayStorage storage, ReplaySettings settings);

  // The rows are [time, env], flattened.
  void insert(const NewRows& observations, const AnyArray<const i64, const float>& actions,
              const Array<const float>& rewards, const NewRows& next_observations,
              const Array<const bool>& terminated, const Array<const bool>& truncated,
              const std::optional<Array<const bool>>& next_masks,
              const std::optional<Array<const bool>>& idle);
  // Returns a step that samples indices and importance weights, and fills `batch` if it is given.
  std::shared_ptr<Step> sampling(Array<i64> indices, Array<float> weights,
                                 std::optional<ReplayBatch> batch);
  // Returns a step that updates priorities. `values` are TD errors if `errors`, or else priorities.
  std::shared_ptr<Step> prioritising(Array<const i64> indices, Array<const float> values,
                                     bool errors);

 private:
  struct Draws {
    std::vector<float> masses;
    std::vector<i64> indices;
    std::vector<HindsightDraw> hindsight;
  };

  i64 head() const { return i64(u64(*storage_.inserted.data) % u64(capacity_)); }
  i64 filled() const { return clamped<i64>(*storage_.inserted.data, 0, capacity_); }
  void draw(Draws&, float* weights) const;
  template <class Stored>
  void gather(const Stored* observations, const Stored* next_observations, const Draws&, i64 first,
              i64 count, const ReplayBatch&) const;

  std::shared_ptr<Pool> pool_;
  ReplayStorage storage_;
  ReplaySettings settings_;
  i64 capacity_, envs_, features_, parts_, choices_;
  SumTree tree_;
};

}  // namespace runner
