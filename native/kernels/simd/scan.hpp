// A linear recurrence along a tile's rows. They lie along the lanes, so 16 features at a time are
// transposed, scanned, and transposed back.
#pragma once

#include "kernels/simd/products.hpp"

namespace runner {
namespace {

RUNNER_NOINLINE void scan(const Instruction& op, const Tile& tile) {
  const i64 steps = op.depth, groups = divide_up(tile.rows, kLineFloats);
  const bool forward = op.tables[2].size > 0;
  alignas(64) float factors[kTile][kLineFloats], terms[kTile][kLineFloats];
  for (i64 first = 0; first < op.count; first += kLineFloats) {
    const i64 count = smaller(kLineFloats, op.count - first);
    for (i64 row = 0; row < tile.rows; row += kLineFloats) {
      const float* slots = tile.slots + row / kLineFloats * tile.group_floats;
      rows_of_slots(slots, op.tables[0].at + first, count, tile.rows - row, factors[row]);
      rows_of_slots(slots, op.tables[1].at + first, count, tile.rows - row, terms[row]);
    }
    for (i64 start = 0; start + steps <= tile.rows; start += steps) {
      float initial[kLineFloats] = {};
      if (forward && tile.columns[op.number].data) {
        const Column& states = tile.columns[op.number];
        const float* state = static_cast<const float*>(states.data) +
                             tile.indices[start] % states.rows * states.width;
        for (i64 i = 0; i < count; ++i) initial[i] = state[op.tables[2].at[first + i]];
      }
      Vec carried[kLineVectors];
      for (int v = 0; v < kLineVectors; ++v) carried[v] = load(initial + v * kLanes);
      for (i64 step = 0; step < steps; ++step) {
        const i64 row = start + (forward ? step : steps - 1 - step);
        RUNNER_UNROLL
        for (int v = 0; v < kLineVectors; ++v) {
          const Vec before = carried[v];
          carried[v] = fma(load(factors[row] + v * kLanes), before, load(terms[row] + v * kLanes));
          store(terms[row] + v * kLanes, before);
        }
      }
    }
    for (i64 row = 0; row < groups * kLineFloats; row += kLanes) {
      float* out = tile.slots + row / kLineFloats * tile.group_floats + row % kLineFloats + op.out;
      const float* rows[kLanes];
      for (i64 lane = 0; lane < kLanes; ++lane) rows[lane] = terms[row + lane];
      for (i64 at = 0; at < count; at += 4) {
        Vec columns[4];
        load_columns(rows, at, columns);
        RUNNER_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (at + i < count) store(out + (first + at + i) * kLineFloats, columns[i]);
        }
      }
    }
  }
}

}  // namespace
}  // namespace runner
