// The one header that an env includes. docs/envs.md describes the contract.
#pragma once

#include "core/base.hpp"
#include "core/canvas.hpp"
#include "core/random.hpp"

namespace runner {

constexpr int kMostAxes = 4;
constexpr int kMostAgents = 4096;
constexpr int kMostParts = 32;  // of a discrete action

// For hindsight replay: where an observation shows a goal, and what reaching one is worth.
struct Goal {
  int size = 0;                            // values in a goal; 0 for an env without one
  int achieved_at = 0, desired_at = 0;     // offsets of the two goals in the observation
  float tolerance = 0;                     // the Euclidean distance within which it is reached
  float hit_reward = 0, miss_reward = -1;  // for a step that reaches the goal, and for others
  bool terminates = true;                  // whether reaching it ends the episode
};

// A bool that knows whether it was ever set, so that runner can warn of one that was forgotten.
struct Switch {
  bool value = false, given = false;

  constexpr Switch() = default;
  RUNNER_FN constexpr Switch(bool on) : value(on), given(true) {}
  RUNNER_FN constexpr operator bool() const { return value; }
  RUNNER_FN constexpr Switch& operator|=(bool on) { return *this = value || on; }
  RUNNER_FN constexpr Switch& operator&=(bool on) { return *this = value && on; }
};

// An env's observations, actions and limits. Each array ends at its first 0.
struct Spec {
  int observation_shape[kMostAxes] = {};
  float observation_low = 0, observation_high = 1;
  bool observation_bytes = false;  // u8, and not float
  int choices[kMostParts] = {};    // a discrete action: how many values each part has
  Switch masked = {};              // some of those are not always legal
  int controls = 0;                // or a continuous one: how many floats
  float control_low = -1, control_high = 1;
  int agents = 1;     // in one world; each observes and acts as above, and all end together
  int max_steps = 0;  // an episode that lasts this long is truncated
  int picture_width = 0, picture_height = 0;
  Goal goal = {};
  int teams = 0;            // equal groups of consecutive agents; 0 makes each agent its own team
  bool turn_based = false;  // only the agent that to_move() names acts in a step

  RUNNER_FN i64 observation_size() const {
    i64 size = 1;
    for (int i = 0; i < kMostAxes && observation_shape[i]; ++i) size *= observation_shape[i];
    return size;
  }

  RUNNER_FN int parts() const {
    int count = 0;
    while (count < kMostParts && choices[count]) ++count;
    return count + controls;
  }

  // The choices of all parts, which is also a mask's length.
  RUNNER_FN i64 all_choices() const {
    i64 count = 0;
    for (int i = 0; i < kMostParts && choices[i]; ++i) count += choices[i];
    return count;
  }
};

struct Outcome {
  float reward;
  bool terminated;
};

// The actions of a world's agents, read as actions(agent, part).
template <class Value, class Stored>
struct Joint {
  const Stored* rows;
  int parts;

  RUNNER_FN Value operator()(int agent, int part = 0) const {
    return Value(rows[i64(agent) * parts + part]);
  }
};
using Choices = Joint<int, i64>;
using Controls = Joint<float, float>;

}  // namespace runner
