// The rules of replay, a sample at a time: for any thread of a CPU or a GPU. The twins are
// runner/replay/tensors.py and tree.py.
#pragma once

#include "core/prelude.hpp"

namespace runner {

constexpr float kMostPriority = 1e28f;  // so that no sum overflows
constexpr i64 kFan = 16;                // children of a node of the sum tree

static RUNNER_FN float sum_of_children(const float* c) {
  float quarters[4];
  for (int j = 0; j < 4; ++j) quarters[j] = (c[j] + c[j + 8]) + (c[j + 4] + c[j + 12]);
  return (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
}

// In whose share of four the mass lies. The shares before it are taken off the mass.
static RUNNER_FN int one_of_four(const float* shares, float& mass) {
  const float half = shares[0] + shares[1], upto[4] = {0, shares[0], half, half + shares[2]};
  int passed = (upto[1] <= mass) + (upto[2] <= mass) + (upto[3] <= mass);
  // Rounding can carry a mass past the end. It then belongs to the last share that has any.
  while (passed > 0 && !(shares[passed] > 0)) --passed;
  mass -= upto[passed];
  return passed;
}

// In two steps, which takes half the operations of one running sum.
static RUNNER_FN int child_at(const float* c, float& mass) {
  float groups[4];
  for (int j = 0; j < 4; ++j) groups[j] = (c[4 * j] + c[4 * j + 1]) + (c[4 * j + 2] + c[4 * j + 3]);
  const int first = 4 * one_of_four(groups, mass);
  return first + one_of_four(c + first, mass);
}

static RUNNER_FN float importance(float priority, float least, float beta) {
  return !(priority > 0) ? 0 : priority == least ? 1 : powf(least / priority, beta);
}

// Below 0 where it may not enter the tree. `value` is an error, or else the priority itself.
static RUNNER_FN float priority_of(float value, bool error, float alpha, float epsilon) {
  const float priority = error ? powf(fabsf(value) + epsilon, alpha) : value;
  return value - value == 0 && priority >= 0 && priority <= kMostPriority ? priority : -1;
}

static RUNNER_FN float widened(float value) { return value; }
static RUNNER_FN float widened(u8 value) { return value; }
static RUNNER_FN float widened(short bits) {  // of a bfloat16
  return __builtin_bit_cast(float, u32(bits) << 16);
}

// What a sample drew, besides its place.
struct Lot {
  float relabel, future;
};

// What followed a sampled step.
struct Sequel {
  float sum, discount;
  i64 last;     // the step whose next observation is bootstrapped from
  i64 goal_at;  // the step whose achieved goal replaces the desired one; -1 for none
};

// Transitions lie in a ring, a step of each env in turn.
struct Ring {
  const float* rewards;
  const bool *terminated, *ended;
  const i64* episodes;
  i64 capacity, envs, features, head, n_step;
  float gamma;
  Goal goal;  // of size 0 without hindsight
  bool final_goal;
  float relabelled;  // the share of samples

  template <class Stored>
  RUNNER_FN Sequel follow(const Stored* next_observations, i64 index, Lot lot) const {
    const i64 later =
        n_step > 1 || goal.size ? (head - 1 - index + (head <= index ? capacity : 0)) / envs : 0;
    Sequel sequel{0, 1, index, -1};
    if (goal.size && lot.relabel < relabelled) {
      const i64 rest = rest_of_episode(index, later);
      sequel.goal_at =
          slot(index, final_goal ? rest : smaller(i64(lot.future * float(rest + 1)), rest));
    }
    for (i64 step = 0;; sequel.last = slot(index, ++step)) {
      float reward = rewards[sequel.last];
      bool dead = terminated[sequel.last];
      if (sequel.goal_at >= 0) {
        const Stored* after = next_observations + sequel.last * features;
        const bool hit =
            hits(after, next_observations + sequel.goal_at * features + goal.achieved_at);
        reward = hit ? goal.hit_reward : goal.miss_reward;
        if (goal.terminates) dead = hit || (dead && !hits(after, after + goal.desired_at));
      }
      sequel.sum += sequel.discount * reward;
      sequel.discount = dead ? 0 : sequel.discount * gamma;
      if (dead || step == later || step + 1 == n_step || ended[sequel.last]) return sequel;
    }
  }

  // Where the same env's step lies, `later` steps on.
  RUNNER_FN i64 slot(i64 index, i64 later) const {
    const i64 at = index + later * envs;
    return at < capacity ? at : at - capacity;
  }

  // How many of the `later` steps of its env belong to a step's episode.
  RUNNER_FN i64 rest_of_episode(i64 index, i64 later) const {
    const auto same = [&](i64 steps) {
      return steps <= later && episodes[slot(index, steps)] == episodes[index];
    };
    i64 rest = 0, stride = 1;
    for (; same(rest + stride); stride *= 2) rest += stride;
    while (stride /= 2) rest += same(rest + stride) ? stride : 0;
    return rest;
  }

  template <class Stored>
  RUNNER_FN bool hits(const Stored* observation, const Stored* desired) const {
    float square = 0;
    for (int j = 0; j < goal.size; ++j) {
      const float gap = widened(observation[goal.achieved_at + j]) - widened(desired[j]);
      square += gap * gap;
    }
    return square <= goal.tolerance * goal.tolerance;
  }
};

}  // namespace runner
