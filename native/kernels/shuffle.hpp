#pragma once

#include <numeric>

#include "core/array.hpp"
#include "core/pool.hpp"
#include "core/random.hpp"

namespace runner {

// Fills `order` with a permutation that depends on (seed, stream, step) alone, and in which each
// `run` neighbours stay together. A keyed Feistel network gives each place its value without
// looking at any other, so the work is not serial as a Fisher-Yates shuffle's is.
inline void shuffle(Pool& pool, u64 seed, u32 stream, u64 step, i64 run, const Array<i64>& order) {
  require(run >= 1 && order.axis(0, 1, "order") % run == 0, "run must divide the order's length");
  const i64 count = order.shape[0] / run;
  require(count <= i64(1) << 32, "too many rows to shuffle");
  int bits = 6;  // with fewer, the halves are too short to mix evenly
  while (i64(1) << bits < count) ++bits;
  const int low_bits = bits / 2, high_bits = bits - low_bits;
  const RandomBlock keys = random_block(seed, Purpose::shuffle, stream, step);

  const auto hash = [](u32 half, u32 key, int out_bits) {
    u32 mixed = (half ^ key) * 0x9E3779B1u;
    mixed = (mixed ^ mixed >> 15) * 0x85EBCA77u;
    return mixed >> (32 - out_bits);
  };
  const auto permute = [=](u32 index) {
    u32 high = index >> low_bits, low = index & ((1u << low_bits) - 1);
    for (int round = 0; round < 4; round += 2) {
      high ^= hash(low, keys.word[round], high_bits);
      low ^= hash(high, keys.word[round + 1], low_bits);
    }
    return high << low_bits | low;
  };
  pool.split(count, 4096, [&](i64 first, i64 size, int) {
    for (i64 place = first; place < first + size; ++place) {
      u32 value = permute(u32(place));
      // Following a value's cycle until it is back in range keeps the map one to one.
      while (value >= count) value = permute(value);
      std::iota(order.data + place * run, order.data + (place + 1) * run, value * run);
    }
  });
}

// Numbers in [0, 1) that depend on (seed, stream, step) alone, to draw segments by.
inline void draw_uniforms(u64 seed, u32 stream, u64 step, const Array<float>& out) {
  const RandomBlock keys = random_block(seed, Purpose::priority, stream, step);
  const u64 key = u64(keys.word[0]) << 32 | keys.word[1];
  for (i64 i = 0, count = out.axis(0, 1, "out"); i < count; ++i) {
    out.data[i] = unit_float(random_block(key, Purpose::priority, 0, u64(i)).word[0]);
  }
}

}  // namespace runner
