// The twin of runner/replay/tensors.py, on the tensors of runner/replay/storage.py.
#pragma once

#include <optional>

#include "core/env_batch.hpp"
#include "kernels/step.hpp"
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
  using Given = AnyArray<const float, const u8>;

  Replay(std::shared_ptr<Pool> pool, ReplayStorage storage, ReplaySettings settings);

  // Rows are whole times: a step of each env in turn.
  void insert(const Given& observations, const AnyArray<const i64, const float>& actions,
              const Array<const float>& rewards, const Given& next_observations,
              const Array<const bool>& terminated, const Array<const bool>& truncated,
              const std::optional<Array<const bool>>& next_masks,
              const std::optional<Array<const bool>>& idle);
  // Without a batch, it only draws.
  std::shared_ptr<Step> sampling(Array<i64> indices, Array<float> weights,
                                 std::optional<ReplayBatch> batch);
  // `values` are errors, or else the priorities themselves.
  std::shared_ptr<Step> prioritising(Array<const i64> indices, Array<const float> values,
                                     bool errors);

 private:
  struct Draws {
    std::vector<float> masses;
    std::vector<i64> indices;
    std::vector<Lot> lots;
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
