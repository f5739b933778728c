// Random permutations and uniforms that depend only on (seed, stream, step). Each element is
// computed independently, so any thread of a CPU or a GPU can compute it.
#pragma once

#include "core/random.hpp"

namespace runner {

// A keyed Feistel network gives each place its value without looking at any other, so the work is
// not serial as a Fisher-Yates shuffle's is.
class Permutation {
 public:
  RUNNER_FN Permutation(u64 seed, u32 stream, u64 step, i64 count)
      : keys_(random_block(seed, Purpose::shuffle, stream, step)), count_(count) {
    int bits = 6;  // with fewer, the halves are too short to mix evenly
    while (i64(1) << bits < count) ++bits;
    low_bits_ = bits / 2, high_bits_ = bits - low_bits_;
  }

  RUNNER_FN i64 operator()(i64 place) const {
    u32 value = permute(u32(place));
    // Following a value's cycle until it is back in range keeps the map one to one.
    while (value >= count_) value = permute(value);
    return value;
  }

 private:
  static RUNNER_FN u32 hash(u32 half, u32 key, int out_bits) {
    u32 mixed = (half ^ key) * 0x9E3779B1u;
    mixed = (mixed ^ mixed >> 15) * 0x85EBCA77u;
    return mixed >> (32 - out_bits);
  }

  RUNNER_FN u32 permute(u32 index) const {
    u32 high = index >> low_bits_, low = index & ((1u << low_bits_) - 1);
    for (int round = 0; round < 4; round += 2) {
      high ^= hash(low, keys_.word[round], high_bits_);
      low ^= hash(high, keys_.word[round + 1], low_bits_);
    }
    return high << low_bits_ | low;
  }

  RandomBlock keys_;
  i64 count_;
  int low_bits_, high_bits_;
};

// Uniforms in [0, 1), for the prioritised sampling of a rollout's segments.
class Uniforms {
 public:
  RUNNER_FN Uniforms(u64 seed, u32 stream, u64 step) {
    const RandomBlock keys = random_block(seed, Purpose::priority, stream, step);
    key_ = u64(keys.word[0]) << 32 | keys.word[1];
  }

  RUNNER_FN float operator()(i64 place) const {
    return unit_float(random_block(key_, Purpose::priority, 0, u64(place)).word[0]);
  }

 private:
  u64 key_;
};

}  // namespace runner
