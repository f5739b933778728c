// Observe, forward, sample and step, for a tile of envs that stays in one core's cache through the
// whole horizon. The plain twin is runner/backends/eager/collect.py.
#pragma once

#include "core/env_batch.hpp"
#include "kernels/network.hpp"

namespace runner {

// As in runner/backends/rollout.py.
struct Rollout {
  Observations observations;
  Array<bool> masks;
  Actions actions;
  Array<float> log_probs, values, rewards;
  Array<bool> terminated, truncated, starts;
  Array<float> final_values, states;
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
    Buffer<u8> final_observations;           // like `controls` and `chosen`, for whole worlds
    Buffer<float> state;                     // for a forward pass that must leave no trace
    Buffer<float> masks, uniforms, actions;  // [feature, kTile]
    Buffer<float> controls;                  // [env, part], within the env's bounds
    Buffer<i64> chosen;                      // [env, part]
  };

  void play(i64 first, i64 count, u64 first_step, Workspace&);
  // These take at most kTile rows, from `offset` in the tile, and at `at` in the rollout.
  void act(const EnvTile&, i64 offset, i64 count, i64 at, u64 step, float* state, Workspace&);
  void choose(const EnvTile&, i64 offset, i64 count, i64 at, u64 step, Workspace&);
  void end_episodes(i64 offset, i64 count, i64 at, float* state, Workspace&);
  // Returns the values.
  const float* forward(const void* const* rows, i64 count, float* state, Upcoming, Workspace&);

  Engine engine_;
  std::shared_ptr<Network> network_;
  std::shared_ptr<EnvBatch> envs_;
  Rollout rollout_;
  bool greedy_;
  i64 horizon_, parts_, row_bytes_;
  u8* observations_;
  void* actions_;
  std::vector<Workspace> workspaces_;
};

// The random numbers that Collect would choose actions by, [time, env, part], for the plain path.
void action_uniforms(u64 seed, u32 first_index, u64 first_step, const Array<float>& out);

}  // namespace runner
