// Runs the policy during a rollout: it samples actions, computes values and keeps the recurrent
// state between steps. The torch version is in runner/backends/eager/.
#pragma once

#include "core/env_batch.hpp"
#include "kernels/interpreter.hpp"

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

// The key of the random numbers that sample a rollout's actions.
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

  // The plan's first columns. The actor points them into the rollout, so their entries in `arrays`
  // are empty.
  enum {
    kObservations,
    kState,
    kMasks,
    kUniforms,
    kActions,
    kLogProbs,
    kValues,
    kNextState,
    kColumns
  };

  Actor(Engine, std::shared_ptr<Plan>, std::vector<ColumnArray> arrays, Rollout);

  // Reads the current weights. Call it before each rollout, from outside the pool.
  void prepare() const { interpreter_.run_uniform(interpreter_.plan().before()); }
  // Computes actions, log-probabilities and values. At the horizon it computes only values.
  void act(const Span&, const ActionKeys&);
  // Call after the envs' step. It computes the values of truncated episodes' final observations,
  // and resets the recurrent state of episodes that have ended.
  void finish_step(const Span&, const ActionKeys&, const u8* final_observations);

  // The same two for all envs, when Python steps them. `count` limits `act_all` to the first envs.
  void act_all(i64 time, u64 seed, u32 first_index, u64 first_step, std::optional<i64> count = {});
  void finish_step_all(i64 time, const Observations& final_observations);

  const Rollout& rollout() const { return rollout_; }
  i64 horizon() const { return horizon_; }
  u8* observations(i64 at) const { return observations_ + at * row_bytes_; }

 private:
  struct Workspace {
    std::vector<Column> columns;
    Buffer<float> uniforms;  // [env, part]
  };

  // These take at most one tile of envs.
  void act_tile(const Span&, const ActionKeys&);
  void finish_step_tile(const Span&, const ActionKeys&, const u8* final_observations);
  // Computes the values of the observations at `indices`, and actions if their columns are set.
  void run(const Span&, const ActionKeys&, const u8* observations, const i64* indices,
           float* values, Prefetch = {});
  float* live_state(i64 env) const { return rollout_.states.data + (envs_ + env) * state_size_; }

  Interpreter interpreter_;
  Rollout rollout_;
  bool bytes_;
  i64 horizon_, envs_, state_size_, features_, parts_, row_bytes_, tile_;
  u8* observations_;
  u8* actions_;
  i64 in_order_[kTile];
  ActionKeys keys_{};  // of the latest `act_all`
  std::vector<Workspace> workspaces_;
};

// The uniforms that an Actor samples actions with, [time, env, part], for the torch backend.
void action_uniforms(u64 seed, u32 first_index, u64 first_step, const Array<float>& out);

}  // namespace runner
