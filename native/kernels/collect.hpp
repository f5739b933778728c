// Collects a rollout. Each tile of envs observes, acts and steps through the whole horizon in one
// core's cache. The torch version is runner/backends/eager/collect.py.
#pragma once

#include "kernels/actor.hpp"

namespace runner {

// The next observation and mask of each step, [time, env, ...], for off-policy algorithms.
struct NextObservations {
  Observations observations;
  Array<bool> masks;
};

class Collect {
 public:
  // A run may skip the envs whose `needed` flag is false.
  Collect(Engine engine, std::shared_ptr<Plan> plan, std::vector<ColumnArray> arrays,
          std::shared_ptr<EnvBatch> envs, Rollout rollout,
          std::optional<NextObservations> next = {}, std::optional<Array<const bool>> needed = {});

  // `first_step` counts each env's steps so far, and keys the actions' random numbers.
  void run(u64 first_step);

 private:
  struct Workspace {
    Buffer<u8> final_observations;
    Buffer<float> controls;  // [env, part]
    Buffer<i64> chosen;      // [env, part]
  };

  void play(i64 first, i64 count, u64 first_step, int thread);
  void store_next_observations(const EnvTile&, i64 at) const;
  const void* for_envs(i64 at, i64 count, Workspace&) const;

  Engine engine_;
  std::shared_ptr<EnvBatch> envs_;
  Actor actor_;
  std::optional<NextObservations> next_;
  std::optional<Array<const bool>> needed_;
  u8* next_observations_ = nullptr;
  std::vector<Workspace> workspaces_;
};

}  // namespace runner
