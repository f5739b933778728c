// Fills a rollout with the policy's side of each step: it runs the plan that chooses actions, and
// keeps the state between steps. The plain version is runner/backends/eager/act.py.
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

  // The plan's first columns are these, which the actor points into the rollout. `arrays` has
  // nothing in their places.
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

  // Before each rollout, and outside the pool: takes in the weights.
  void prepare() const { interpreter_.run_uniform(interpreter_.plan().before()); }
  // From observations and masks to actions, log-probabilities and values. At the horizon, to
  // values.
  void act(const Span&, const ActionKeys&);
  // After the envs' step: values the final observations of truncated episodes, and forgets the
  // episodes that have ended.
  void settle(const Span&, const ActionKeys&, const u8* final_observations);

  // The same for all envs, where Python steps them. One thread does it: the cores are the envs'.
  void act_all(i64 time, u64 seed, u32 first_index, u64 first_step);
  void settle_all(i64 time, const Observations& final_observations);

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
  void settle_tile(const Span&, const ActionKeys&, const u8* final_observations);
  // Values the observations at `indices`. It also acts where the caller has set those columns.
  void run(const Span&, const ActionKeys&, const u8* observations, const i64* indices,
           float* values, Upcoming = {});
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

// The random numbers that an Actor would choose actions by, [time, env, part], for the plain path.
void action_uniforms(u64 seed, u32 first_index, u64 first_step, const Array<float>& out);

}  // namespace runner
