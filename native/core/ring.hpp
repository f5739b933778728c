// The replay buffer's logic for one sample, shared by the CPU and GPU kernels: the sum tree,
// n-step returns and hindsight. The torch versions are runner/replay/torch_ops.py and sum_tree.py.
#pragma once

#include "core/prelude.hpp"

namespace runner {

constexpr float kMostPriority = 1e28f;  // so that no sum overflows
constexpr i64 kFanOut = 16;             // children of a node of the sum tree

static RUNNER_FN float sum_of_children(const float* c) {
  float quarters[4];
  for (int j = 0; j < 4; ++j) quarters[j] = (c[j] + c[j + 8]) + (c[j + 4] + c[j + 12]);
  return (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
}

// Returns which of four shares the mass falls in, and subtracts the earlier shares from the mass.
static RUNNER_FN int one_of_four(const float* shares, float& mass) {
  const float half = shares[0] + shares[1], upto[4] = {0, shares[0], half, half + shares[2]};
  int passed = (upto[1] <= mass) + (upto[2] <= mass) + (upto[3] <= mass);
  // Rounding can carry a mass past the end. It then belongs to the last share that has any.
  while (passed > 0 && !(shares[passed] > 0)) --passed;
  mass -= upto[passed];
  return passed;
}

// Finds the child that the mass falls in. Two steps take half the operations of one running sum.
static RUNNER_FN int child_at(const float* c, float& mass) {
  float groups[4];
  for (int j = 0; j < 4; ++j) groups[j] = (c[4 * j] + c[4 * j + 1]) + (c[4 * j + 2] + c[4 * j + 3]);
  const int first = 4 * one_of_four(groups, mass);
  return first + one_of_four(c + first, mass);
}

static RUNNER_FN float importance(float priority, float least, float beta) {
  return !(priority > 0) ? 0 : priority == least ? 1 : powf(least / priority, beta);
}

// `value` is a TD error if `error` is set, or else a priority. Returns -1 for an invalid one.
static RUNNER_FN float priority_of(float value, bool error, float alpha, float epsilon) {
  const float priority = error ? powf(fabsf(value) + epsilon, alpha) : value;
  return value - value == 0 && priority >= 0 && priority <= kMostPriority ? priority : -1;
}

static RUNNER_FN float widened(float value) { return value; }
static RUNNER_FN float widened(u8 value) { return value; }
static RUNNER_FN float widened(short bits) {  // of a bfloat16
  return __builtin_bit_cast(float, u32(bits) << 16);
}

// Two uniforms that decide whether a sample is relabelled, and with which future goal.
struct HindsightDraw {
  float relabel, future;
};

struct NStepReturn {
  float sum, discount;
  i64 last;     // the step whose next observation is bootstrapped from
  i64 goal_at;  // the step whose achieved goal replaces the desired one; -1 for none
};

// The ring buffer of transitions. Its layout is [time, env], flattened.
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
  RUNNER_FN NStepReturn follow(const Stored* next_observations, i64 index,
                               HindsightDraw draw) const {
    const i64 steps_ahead =
        n_step > 1 || goal.size ? (head - 1 - index + (head <= index ? capacity : 0)) / envs : 0;
    NStepReturn result{0, 1, index, -1};
    if (goal.size && draw.relabel < relabelled) {
      const i64 rest = rest_of_episode(index, steps_ahead);
      result.goal_at =
          slot(index, final_goal ? rest : smaller(i64(draw.future * float(rest + 1)), rest));
    }
    for (i64 step = 0;; result.last = slot(index, ++step)) {
      float reward = rewards[result.last];
      bool done = terminated[result.last];
      if (result.goal_at >= 0) {
        const Stored* after = next_observations + result.last * features;
        const bool hit =
            hits(after, next_observations + result.goal_at * features + goal.achieved_at);
        reward = hit ? goal.hit_reward : goal.miss_reward;
        if (goal.terminates) done = hit || (done && !hits(after, after + goal.desired_at));
      }
      result.sum += result.discount * reward;
      result.discount = done ? 0 : result.discount * gamma;
      if (done || step == steps_ahead || step + 1 == n_step || ended[result.last]) return result;
    }
  }

  // The index of the same env's transition `steps_ahead` steps after `index`.
  RUNNER_FN i64 slot(i64 index, i64 steps_ahead) const {
    const i64 at = index + steps_ahead * envs;
    return at < capacity ? at : at - capacity;
  }

  // How many of the env's next `steps_ahead` transitions are in the same episode as `index`.
  RUNNER_FN i64 rest_of_episode(i64 index, i64 steps_ahead) const {
    const auto same = [&](i64 steps) {
      return steps <= steps_ahead && episodes[slot(index, steps)] == episodes[index];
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
