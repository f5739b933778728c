// The matrix product behind every layer, forward and backward, and behind Muon.
//
// A block of c stays in registers for the whole of k: each turn loads a row of b as vectors and
// broadcasts single values of a, so neither needs packing. Every element is one chain of
// multiply-adds in the order of k, whichever block it falls in: its bits do not depend on tiling.
#pragma once

#include "core/prefetch.hpp"
#include "core/simd.hpp"
#include "kernels/table.hpp"

namespace runner {
namespace {

// The widest block in vectors, and the rows that then fill the registers. Two FMA units of
// latency four need eight sums in flight.
constexpr int kMostVectors = kRegisters / 4 < 4 ? 2 : kRegisters < 32 ? 3 : 4;
constexpr int rows_for(int vectors) {
#ifdef RUNNER_ARM
  // Compilers load all of a turn's values of `a` first, and each takes a register.
  const int fit = (kRegisters - vectors) / (vectors + 1);
#else
  const int fit = (kRegisters - vectors - 1) / vectors;
#endif
  return fit >= 8 ? 8 : fit >= 6 ? 6 : 4;
}

RUNNER_INLINE void prefetch_row(const void* row, i64 bytes) {
  const u8* first = static_cast<const u8*>(row);
  for (i64 at = 0; at < bytes; at += 4 * kLineFloats) prefetch(first + at);
  prefetch(first + bytes - 1);
}

template <int kRows, int kVectors>
RUNNER_INLINE void multiply_block(const Product& p, i64 row, i64 column) {
  Vec sums[kRows][kVectors];
  RUNNER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    RUNNER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] =
          p.start ? load(p.start + (row + r) * p.start_row + column + v * kLanes) : zeros();
    }
  }
  const i64 a_row = p.a_row, a_column = p.a_column, b_row = p.b_row;
  const float* a = p.a + row * a_row;
  const float* b = p.b + column;
  // The block's share of the upcoming rows is asked for a row at a time, between stretches of k:
  // all at once, they would fill the queue of cache misses and stall the arithmetic.
  i64 next = row;
  const i64 last = column == 0 ? smaller(row + kRows, p.upcoming.count) : 0;
  for (i64 left_in_k = p.k; left_in_k > 0 || next < last;) {
    i64 stretch = left_in_k;
    if (next < last) {
      prefetch_row(p.upcoming.rows[next++], p.upcoming.bytes);
      stretch = p.k / kRows;
    }
    left_in_k -= stretch;
    for (; stretch > 0; --stretch, a += a_column, b += b_row) {
      Vec right[kVectors];
      RUNNER_UNROLL
      for (int v = 0; v < kVectors; ++v) right[v] = load(b + v * kLanes);
      RUNNER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vec left = splat(a[r * a_row]);
        RUNNER_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(left, right[v], sums[r][v]);
      }
    }
  }
  const bool relu = p.relu;
  const i64 c_row = p.c_row;
  float* c = p.c + row * c_row + column;
  RUNNER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    RUNNER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(c + r * c_row + v * kLanes, relu ? maximum(zeros(), sums[r][v]) : sums[r][v]);
    }
  }
}

template <int kVectors>
void multiply_panel(const Product& p, i64 column) {
  constexpr int kRows = rows_for(kVectors);
  i64 row = 0;
  const auto block = [&]<int kCount>() {
    multiply_block<kCount, kVectors>(p, row, column);
    row += kCount;
  };
  // The last eight rows go as four and four, since two rows would leave the FMA units waiting.
  while (p.m - row >= kRows && (kRows != 6 || p.m - row != 8)) block.template operator()<kRows>();
  while (p.m - row >= 4) block.template operator()<4>();
  if (p.m - row >= 2) block.template operator()<2>();
  if (p.m - row >= 1) block.template operator()<1>();
}

void multiply(const Product& p) {
  constexpr void (*kPanels[])(const Product&, i64) = {multiply_panel<1>, multiply_panel<2>,
                                                      multiply_panel<smaller(3, kMostVectors)>,
                                                      multiply_panel<kMostVectors>};
  for (i64 column = 0; column < p.n;) {
    const i64 left = divide_up(p.n - column, kLanes);
    // Never leave a single vector for last: that panel would be bound by its loads.
    const i64 vectors =
        left == kMostVectors + 1 ? kMostVectors - 1 : smaller<i64>(left, kMostVectors);
    kPanels[vectors - 1](p, column);
    column += vectors * kLanes;
  }
}

double burn(i64 rounds) {
  constexpr int kSums = kRegisters < 32 ? 12 : 24;
  volatile float opaque = 0.5f;
  const Vec factor = splat(opaque), term = splat(opaque);
  Vec sums[kSums];
  RUNNER_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = splat(opaque + float(i));
  for (i64 round = 0; round < rounds; ++round) {
    RUNNER_UNROLL
    for (int i = 0; i < kSums / 2; ++i) {
      sums[2 * i] = fma(sums[2 * i], factor, term);
      sums[2 * i + 1] = fma(sums[2 * i + 1], factor, term);
    }
  }
  Vec total = zeros();
  for (Vec sum : sums) total += sum;
  opaque = sum_lanes(total);
  return 2.0 * kLanes * kSums * double(rounds);
}

}  // namespace
}  // namespace runner
