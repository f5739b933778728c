// Observe, act and step, for a tile of envs that stays in one core's cache through the whole
// horizon. The plain version is runner/backends/stepwise.py.
#pragma once

#include "kernels/actor.hpp"

namespace runner {

// What each step led to, [time, env, ...], as in runner/backends/rollout.py.
struct Sequels {
  Observations observations;
  Array<bool> masks;
};

class Collect {
 public:
  // An env that is not `needed` at a run may be left unplayed.
  Collect(Engine engine, std::shared_ptr<Plan> plan, std::vector<ColumnArray> arrays,
          std::shared_ptr<EnvBatch> envs, Rollout rollout, std::optional<Sequels> sequels = {},
          std::optional<Array<const bool>> needed = {});

  // `first_step` counts each env's steps so far, and keys the actions' random numbers.
  void run(u64 first_step);

 private:
  struct Workspace {
    Buffer<u8> final_observations;
    Buffer<float> controls;  // [env, part]
    Buffer<i64> chosen;      // [env, part]
  };

  void play(i64 first, i64 count, u64 first_step, int thread);
  void keep_sequels(const EnvTile&, i64 at) const;
  const void* for_envs(i64 at, i64 count, Workspace&) const;

  Engine engine_;
  std::shared_ptr<EnvBatch> envs_;
  Actor actor_;
  std::optional<Sequels> sequels_;
  std::optional<Array<const bool>> needed_;
  u8* next_observations_ = nullptr;
  std::vector<Workspace> workspaces_;
};

}  // namespace runner
