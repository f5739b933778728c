// Random numbers, many at a time.
#pragma once

#include "core/random.hpp"
#include "kernels/kernel_table.hpp"
#include "kernels/simd/math.hpp"

namespace runner {
namespace {

void uniforms(u64 seed, u32 first_index, u64 step, i64 count, i64 parts, float* out) {
  for (i64 part = 0; part < parts; part += 4) {
    float words[4][kTile];
    for (i64 i = 0; i < count; ++i) {
      const RandomBlock block = action_block(seed, first_index + u32(i), step, u32(part / 4));
      for (int word = 0; word < 4; ++word) words[word][i] = unit_float(block.word[word]);
    }
    for (i64 word = 0; word < smaller<i64>(4, parts - part); ++word) {
      for (i64 i = 0; i < count; ++i) out[i * parts + part + word] = words[word][i];
    }
  }
}

// Each uniform is moved up by half a step, so that 0 does not give an infinity.
void normal_quantiles(float* values, i64 count) {
  for (i64 i = 0; i < count; i += kLanes) {
    const Vec uniform = load(values + i, count - i);
    const Vec centred = uniform + uniform - splat(1) + splat(1.0f / 16777216);
    store(values + i, splat(1.41421356f) * math::erfinv(centred), count - i);
  }
}

RUNNER_NOINLINE void noise(const Instruction& op, const Tile& tile) {
  // The key keeps these apart from all that the seed itself draws, and from each other.
  const u64 key = tile.noise.seed ^ (0x9E3779B97F4A7C15ull * (u64(op.number) + 1));
  const u32 low = u32(tile.noise.draw), high = u32(tile.noise.draw >> 32),
            step = u32(tile.position_step);
  for (i64 row = 0; row < tile.rows; row += kLineFloats) {
    float* out = tile.slots + row / kLineFloats * tile.group_floats + op.out;
    const u32 first = tile.noise.first_position + u32(tile.position) + u32(row) * step;
    for (i64 i = 0; i < op.count; i += 4) {
      float words[4][kLineFloats];
      for (u32 lane = 0; lane < kLineFloats; ++lane) {
        const RandomBlock block = philox(key, low, high, first + lane * step, u32(i));
        // An odd multiple of 2^-24 is never 0 or 1.
        for (int w = 0; w < 4; ++w) words[w][lane] = unit_float(block.word[w] | 256);
      }
      for (i64 w = 0; w < smaller<i64>(4, op.count - i); ++w) {
        for (i64 at = 0; at < kLineFloats; at += kLanes)
          store(out + (i + w) * kLineFloats + at,
                tile.noise.fixed_draw > 0 ? splat(tile.noise.fixed_draw) : load(words[w] + at));
      }
    }
  }
}

}  // namespace
}  // namespace runner
