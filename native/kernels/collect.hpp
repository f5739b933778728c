// Observe, forward, sample and step, for a tile of envs that stays in one core's cache through the
// whole horizon. The plain twin is runner/backends/eager/collect.py.
#pragma once

#include "core/env_batch.hpp"
#include "kernels/network.hpp"

namespace runner {

// As in runner/backends/rollout.py.
struct Rollout {
  Array<float> observations;
  Array<i64> actions;
  Array<float> log_probs, values, rewards;
  Array<bool> terminated, truncated;
  Array<float> final_values;
};

class Collect {
 public:
  Collect(Engine engine, std::shared_ptr<Network> network, std::shared_ptr<EnvBatch> envs,
          Rollout rollout, bool greedy);

  // `first_step` counts each env's steps so far, and keys the actions' random numbers.
  void run(u64 first_step);

 private:
  struct Workspace {
    Network::Workspace network;
    Buffer<float> final_observations;
  };

  void play(i64 first, i64 count, u64 first_step, Workspace&);
  void value_truncated(i64 at, i64 count, Workspace&);
  const float* values(const Workspace&) const;

  Engine engine_;
  std::shared_ptr<Network> network_;
  std::shared_ptr<EnvBatch> envs_;
  Rollout rollout_;
  bool greedy_;
  i64 horizon_;
  std::vector<Workspace> workspaces_;
};

// The random numbers that Collect would choose actions by, [time, env], for the plain path.
void action_uniforms(u64 seed, u32 first_index, u64 first_step, const Array<float>& out);

}  // namespace runner
