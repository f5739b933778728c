#pragma once

#include <numeric>

#include "core/array.hpp"
#include "core/permutation.hpp"
#include "core/pool.hpp"

namespace runner {

// Fills `order` with a permutation in which each `run` neighbours stay together.
inline void shuffle(Pool& pool, u64 seed, u32 stream, u64 step, i64 run, const Array<i64>& order) {
  require(run >= 1 && order.axis(0, 1, "order") % run == 0, "run must divide the order's length");
  const i64 count = order.shape[0] / run;
  require(count <= i64(1) << 32, "too many rows to shuffle");
  const Permutation permutation(seed, stream, step, count);
  pool.split(count, 4096, [&, permutation](i64 first, i64 size, int) {
    for (i64 place = first; place < first + size; ++place) {
      std::iota(order.data + place * run, order.data + (place + 1) * run, permutation(place) * run);
    }
  });
}

inline void draw_uniforms(u64 seed, u32 stream, u64 step, const Array<float>& out) {
  const Uniforms uniforms(seed, stream, step);
  for (i64 i = 0, count = out.axis(0, 1, "out"); i < count; ++i) out.data[i] = uniforms(i);
}

}  // namespace runner
