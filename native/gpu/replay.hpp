// Replay on a GPU, by the rules of core/ring.hpp. runner/replay/gpu_kernels.py launches these in
// turn. Each thread handles one sample, except in `gather`. `starts` has the offset of each level
// of the tree.
#include "core/ring.hpp"
#include "gpu/kernel.hpp"

namespace runner::gpu {

// Calls `body` with the observations cast to their stored type, which `item_bytes` identifies.
template <class Body>
static RUNNER_FN auto stored(const void* rows, int item_bytes, Body body) {
  if (item_bytes == 4) return body(static_cast<const float*>(rows));
  if (item_bytes == 2) return body(static_cast<const short*>(rows));
  return body(static_cast<const u8*>(rows));
}

RUNNER_KERNEL draw(i64 threads, const float* tree, const i64* starts, int levels, const i64* key,
                   const i64* inserted, i64 capacity, i64* indices, float* priorities,
                   float* hindsight_draws) {
  const i64 i = thread_index();
  if (i >= threads) return;
  const RandomBlock block = Stream(key).at(u32(i));
  float mass = (float(i) + unit_float(block.word[0])) * (tree[starts[levels - 1]] / float(threads));
  i64 found = 0;
  for (int level = levels - 2; level >= 0; --level) {
    const i64 last = level ? (starts[level] - starts[level - 1]) / kFanOut - 1 : starts[1] - 1;
    found = smaller(found * kFanOut + child_at(tree + starts[level] + found * kFanOut, mass), last);
  }
  indices[i] = smaller(found, clamped<i64>(*inserted, 1, capacity) - 1);
  priorities[i] = tree[indices[i]];
  hindsight_draws[2 * i] = unit_float(block.word[1]),
                      hindsight_draws[2 * i + 1] = unit_float(block.word[2]);
}

// Computes importance weights. It also advances the key, which `draw` cannot do while it reads it.
RUNNER_KERNEL weigh(i64 threads, const float* priorities, const float* least, const float* beta,
                    i64* key, float* weights) {
  const i64 i = thread_index();
  if (i < threads) weights[i] = importance(priorities[i], *least, *beta);
  if (i == 0) Stream(key).write_next(key);
}

RUNNER_KERNEL follow(i64 threads, const i64* indices, const float* hindsight_draws,
                     const float* rewards, const bool* terminated, const bool* ended,
                     const i64* episodes, const void* next_observations, int item_bytes,
                     const i64* inserted, i64 capacity, i64 envs, i64 features, i64 n_step,
                     float gamma, int size, int achieved_at, int desired_at, float tolerance,
                     float hit_reward, float miss_reward, bool terminates, bool final_goal,
                     float relabelled, float* returns, float* discounts, i64* lasts,
                     i64* goals_at) {
  const i64 i = thread_index();
  if (i >= threads) return;
  const Goal goal{size, achieved_at, desired_at, tolerance, hit_reward, miss_reward, terminates};
  const i64 head = i64(u64(*inserted) % u64(capacity));
  const Ring ring{rewards, terminated, ended, episodes, capacity,   envs,      features,
                  head,    n_step,     gamma, goal,     final_goal, relabelled};
  const NStepReturn result = stored(next_observations, item_bytes, [&](const auto* rows) {
    return ring.follow(rows, indices[i], {hindsight_draws[2 * i], hindsight_draws[2 * i + 1]});
  });
  returns[i] = result.sum, discounts[i] = result.discount;
  lasts[i] = result.last, goals_at[i] = result.goal_at;
}

// A thread is a value of [sample, feature], so that neighbours read neighbouring memory.
RUNNER_KERNEL gather(i64 threads, const i64* indices, const i64* lasts, const i64* goals_at,
                     const void* observations, const void* next_observations, int item_bytes,
                     i64 features, int size, int achieved_at, int desired_at, float* before,
                     float* after) {
  const i64 i = thread_index();
  if (i >= threads) return;
  const i64 sample = i / features, feature = i % features, in_goal = feature - desired_at;
  const auto read = [&](const void* rows, i64 at) {
    return stored(rows, item_bytes, [&](const auto* typed) { return widened(typed[at]); });
  };
  if (goals_at[sample] >= 0 && in_goal >= 0 && in_goal < size) {
    before[i] = after[i] =
        read(next_observations, goals_at[sample] * features + achieved_at + in_goal);
  } else {
    before[i] = read(observations, indices[sample] * features + feature);
    after[i] = read(next_observations, lasts[sample] * features + feature);
  }
}

// Validates new priorities and clears their leaves, so that a repeated index gets its largest one.
RUNNER_KERNEL check_priorities(i64 threads, const i64* indices, const float* values, bool errors,
                               float alpha, float epsilon, const i64* inserted, i64 capacity,
                               float* tree, i64* rejected, float* priorities) {
  const i64 i = thread_index();
  if (i >= threads) return;
  const bool stored = indices[i] >= 0 && indices[i] < smaller(*inserted, capacity);
  priorities[i] = stored ? priority_of(values[i], errors, alpha, epsilon) : -1;
  if (priorities[i] < 0) {
    count_one(rejected);
  } else {
    tree[indices[i]] = 0;
  }
}

RUNNER_KERNEL store_priorities(i64 threads, const i64* indices, const float* priorities,
                               float* tree, float* largest) {
  const i64 i = thread_index();
  if (i >= threads || priorities[i] < 0) return;
  raise_to(tree + indices[i], priorities[i]);
  raise_to(largest, priorities[i]);
}

// Threads that share a parent write the same sum.
RUNNER_KERNEL refresh(i64 threads, const i64* indices, const float* priorities, const i64* starts,
                      int level, float* tree) {
  const i64 i = thread_index();
  if (i >= threads || priorities[i] < 0) return;
  const i64 parent = indices[i] >> (4 * level);
  tree[starts[level] + parent] = sum_of_children(tree + starts[level - 1] + parent * kFanOut);
}

}  // namespace runner::gpu
