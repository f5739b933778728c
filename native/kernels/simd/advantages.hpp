// The recursion of `gae` in runner/algos/ppo.py, for up to kTile envs: a lane is an env. It selects
// and never multiplies by a flag, so that not even an infinity leaks across an episode's end.
#pragma once

#include "core/simd.hpp"
#include "kernels/kernel_table.hpp"

namespace runner {
namespace {

void advantages(const AdvantageTile& tile) {
  const Vec gamma = splat(tile.gamma), decay = splat(tile.gamma * tile.lambda);
  const Vec clip = splat(tile.reward_clip), scale = splat(tile.reward_scale);
  const Vec rho_clip = splat(tile.rho_clip), c_clip = splat(tile.c_clip);
  Vec next_advantages[kTile / kLanes] = {};
  for (i64 time = tile.horizon - 1; time >= 0; --time) {
    const i64 row = time * tile.stride;
    float terminated[kTile] = {}, truncated[kTile] = {};
    for (i64 env = 0; env < tile.envs; ++env) {
      terminated[env] = reinterpret_cast<const u8*>(tile.terminated)[row + env];
      truncated[env] = reinterpret_cast<const u8*>(tile.truncated)[row + env];
    }
    for (i64 env = 0; env < tile.envs; env += kLanes) {
      const i64 at = row + env, left = tile.envs - env;
      const Mask is_terminated = zeros() < load(terminated + env),
                 is_truncated = zeros() < load(truncated + env);
      const Vec reward = minimum(clip, maximum(-clip, load(tile.rewards + at, left))) * scale;
      const Vec value = load(tile.values + at, left);
      const Vec next = select(is_truncated, load(tile.final_values + at, left),
                              load(tile.values + at + tile.stride, left));
      Vec& advantage = next_advantages[env / kLanes];
      const Vec ratio = load(tile.ratios + at, left);
      const Vec delta = reward - value + select(is_terminated, zeros(), gamma * next);
      const Vec trace = decay * minimum(c_clip, ratio) * advantage;
      advantage = fma(minimum(rho_clip, ratio), delta,
                      select(is_terminated, zeros(), select(is_truncated, zeros(), trace)));
      store(tile.advantages + at, advantage, left);
      store(tile.returns + at, advantage + value, left);
    }
  }
}

}  // namespace
}  // namespace runner
