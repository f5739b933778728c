#pragma once

#include "core/array.hpp"
#include "core/pool.hpp"
#include "core/random.hpp"

namespace runner {

// Fills `order` with a permutation that depends on (seed, stream, step) alone. A keyed Feistel
// network gives each place its value without looking at any other, so the work is not serial as a
// Fisher-Yates shuffle's is.
inline void shuffle(Pool& pool, u64 seed, u32 stream, u64 step, const Array<i64>& order) {
  const i64 count = order.axis(0, 1, "order");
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
    i64* const out = order.data + first;
    for (i64 i = 0; i < size; ++i) out[i] = permute(u32(first + i));
    // Following a value's cycle until it is back in range keeps the map one to one.
    for (i64 i = 0; i < size; ++i) {
      while (out[i] >= count) out[i] = permute(u32(out[i]));
    }
  });
}

}  // namespace runner
