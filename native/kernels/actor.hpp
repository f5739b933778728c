// Fills a rollout with the policy's side of each step: forward, sample, and the state between
// steps. The plain twin is runner/backends/eager/act.py.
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

// What the random numbers of a rollout's actions are keyed by.
struct ActionKeys {
  u64 seed;
  u32 first_index;
  u64 first_step;  // each env's steps so far
};

class Actor {
 public:
  // Some envs at one time, and the thread whose memory to use.
  struct Span {
    i64 time, first, count;
    int thread;
  };

  Actor(Engine engine, std::shared_ptr<Network> network, Rollout rollout, bool greedy);

  // Before each rollout.
  void pack() { network_->pack(engine_.kernels()); }
  // From observations and masks to actions, log-probabilities and values. At the horizon, to
  // values.
  void act(const Span&, const ActionKeys&);
  // After the envs' step: values the final observations of truncated episodes, and forgets the
  // episodes that have ended.
  void settle(const Span&, const u8* final_observations);

  // The same for all envs, where Python steps them. One thread does it: the cores are the envs'.
  void act_all(i64 time, u64 seed, u32 first_index, u64 first_step);
  void settle_all(i64 time, const Observations& final_observations);

  const Rollout& rollout() const { return rollout_; }
  i64 horizon() const { return horizon_; }
  u8* observations(i64 at) const { return observations_ + at * row_bytes_; }

 private:
  struct Workspace {
    Network::Workspace network;
    Buffer<float> state;                     // for a forward pass that must leave no trace
    Buffer<float> masks, uniforms, actions;  // [feature, kTile]
  };

  // These take at most kTile envs.
  void act_tile(const Span&, const ActionKeys&);
  void choose(const Span&, const ActionKeys&);
  void settle_tile(const Span&, const u8* final_observations);
  // Returns the values.
  const float* forward(const void* const* rows, i64 count, float* state, Upcoming, Workspace&);
  float* live_state(i64 env) const { return rollout_.states.data + (envs_ + env) * state_size_; }

  Engine engine_;
  std::shared_ptr<Network> network_;
  Rollout rollout_;
  bool greedy_, bytes_;
  i64 horizon_, envs_, state_size_, row_bytes_;
  u8* observations_;
  void* actions_;
  std::vector<Workspace> workspaces_;
};

// The random numbers that an Actor would choose actions by, [time, env, part], for the plain path.
void action_uniforms(u64 seed, u32 first_index, u64 first_step, const Array<float>& out);

}  // namespace runner
