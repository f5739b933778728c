// GPU kernels that each replace a long chain of small torch operations. runner/backends/gpu/
// launches them.
#include "core/permutation.hpp"
#include "gpu/kernel.hpp"

namespace runner::gpu {

// The recursion of `gae` in runner/algos/ppo.py, with V-trace. A thread is an env of [time, env].
RUNNER_KERNEL gae(i64 threads, i64 horizon, const float* rewards, const float* values,
                  const float* final_values, const bool* terminated, const bool* truncated,
                  const float* ratios, const float* reward_scale, float gamma, float gae_lambda,
                  float reward_clip, float rho_clip, float c_clip, float* advantages,
                  float* returns) {
  const i64 env = thread_index();
  if (env >= threads) return;
  float advantage = 0;
  for (i64 at = (horizon - 1) * threads + env; at >= 0; at -= threads) {
    const float reward = clamped(rewards[at], -reward_clip, reward_clip) * *reward_scale;
    const float next = terminated[at] ? 0 : truncated[at] ? final_values[at] : values[at + threads];
    const float trace = terminated[at] || truncated[at]
                            ? 0
                            : gamma * gae_lambda * smaller(ratios[at], c_clip) * advantage;
    advantage = smaller(ratios[at], rho_clip) * (reward + gamma * next - values[at]) + trace;
    advantages[at] = advantage;
    returns[at] = advantage + values[at];
  }
}

// The recursion of `discounted_moments` in runner/algos/rewards.py. A thread is an env.
RUNNER_KERNEL discount(i64 threads, i64 horizon, const float* rewards, const bool* terminated,
                       const bool* truncated, const float* before, float gamma, float reward_clip,
                       float* returns, float* after) {
  const i64 env = thread_index();
  if (env >= threads) return;
  float carried = before[env];
  for (i64 at = env; at < horizon * threads; at += threads) {
    returns[at] = gamma * carried + clamped(rewards[at], -reward_clip, reward_clip);
    carried = terminated[at] || truncated[at] ? 0 : returns[at];
  }
  after[env] = carried;
}

// `uniforms` in runner/devices/philox.py: four for each place.
RUNNER_KERNEL stream_uniforms(i64 threads, const i64* key, const i64* places, float* out) {
  const i64 i = thread_index();
  if (i >= threads) return;
  const RandomBlock block = Stream(key).at(u32(places[i]));
  for (int word = 0; word < 4; ++word) out[4 * i + word] = unit_float(block.word[word]);
}

// The next three match the CPU kernels of the same names. Each thread computes one output.

RUNNER_KERNEL action_uniforms(i64 threads, i64 envs, i64 parts, u64 seed, u32 stream, u64 step,
                              float* out) {
  const i64 i = thread_index();
  if (i >= threads) return;
  const i64 part = i % parts, env = i / parts % envs, time = i / parts / envs;
  const RandomBlock block = action_block(seed, stream + u32(env), step + u64(time), u32(part / 4));
  out[i] = unit_float(block.word[part % 4]);
}

RUNNER_KERNEL shuffle(i64 threads, i64 run, u64 seed, u32 stream, u64 step, i64* out) {
  const i64 i = thread_index();
  if (i < threads) out[i] = Permutation(seed, stream, step, threads / run)(i / run) * run + i % run;
}

RUNNER_KERNEL draw_uniforms(i64 threads, u64 seed, u32 stream, u64 step, float* out) {
  const i64 i = thread_index();
  if (i < threads) out[i] = Uniforms(seed, stream, step)(i);
}

}  // namespace runner::gpu
