// Muon's matrix product, on plain strided matrices; products.hpp has those of a plan, which take
// tables of offsets. `burn`, at the end, measures the peak rate of multiply-adds.
//
// A block of c stays in registers for the whole of k: each iteration loads a row of b as vectors
// and broadcasts single values of a, so neither needs packing. Every element is one chain of
// multiply-adds in the order of k, whichever block it falls in: its bits do not depend on tiling.
#pragma once

#include "core/simd.hpp"
#include "kernels/kernel_table.hpp"

namespace runner {
namespace {

// The widest block in vectors, and the rows that then fill the registers. Two FMA units of
// latency four need eight sums in flight.
constexpr int kMostVectors = kRegisters / 4 < 4 ? 2 : kRegisters < 32 ? 3 : 4;
constexpr int rows_for(int vectors) {
#ifdef RUNNER_ARM
  // Compilers load all of an iteration's values of `a` first, and each takes a register.
  const int fit = (kRegisters - vectors) / (vectors + 1);
#else
  const int fit = (kRegisters - vectors - 1) / vectors;
#endif
  return fit >= 8 ? 8 : fit >= 6 ? 6 : 4;
}

// Computes `blocks` blocks, downward from `row`. Only the stores lie between two blocks, so the CPU
// starts on the next while the last sums of this one are in flight.
template <int kRows, int kVectors>
void multiply_blocks(const Product& p, i64 row, i64 blocks, i64 column) {
  const i64 a_row = p.a_row, a_column = p.a_column, b_row = p.b_row, c_row = p.c_row, k = p.k;
  const float* first_a = p.a + row * a_row;
  const float* first_b = p.b + column;
  float* c = p.c + row * c_row + column;
  for (; blocks > 0; --blocks, first_a += kRows * a_row) {
    Vec sums[kRows][kVectors];
    const auto each_sum = [&](auto visit, auto next_row) RUNNER_INLINE_LAMBDA {
      RUNNER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        RUNNER_UNROLL
        for (int v = 0; v < kVectors; ++v) visit(sums[r][v], v * kLanes);
        next_row();
      }
    };
    each_sum([](Vec& sum, int) { sum = zeros(); }, [] {});

    const float *a = first_a, *b = first_b;
    const auto iteration = [&]() RUNNER_INLINE_LAMBDA {
      Vec right[kVectors];
      RUNNER_UNROLL
      for (int v = 0; v < kVectors; ++v) right[v] = load(b + v * kLanes);
      RUNNER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vec left = splat(a[r * a_row]);
        RUNNER_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(left, right[v], sums[r][v]);
      }
      a += a_column, b += b_row;
    };
    // Two iterations to a branch leave more of a shared core to the sums. Four gain no more, and
    // can run GCC out of registers.
    RUNNER_UNROLL_TWICE
    for (i64 left = k; left > 0; --left) iteration();

    each_sum([&](Vec& sum, int at) { store(c + at, sum); }, [&] { c += c_row; });
  }
}

template <int kVectors>
void multiply_panel(const Product& p, i64 column) {
  constexpr int kRows = rows_for(kVectors);
  i64 row = 0;
  const auto blocks = [&]<int kCount>(i64 count) {
    if (count > 0) multiply_blocks<kCount, kVectors>(p, row, count, column);
    row += count * kCount;
  };
  // The last eight rows go as four and four, since two rows would leave the FMA units waiting.
  blocks.template operator()<kRows>(p.m / kRows - (kRows == 6 && p.m % 6 == 2 && p.m > 2));
  blocks.template operator()<4>((p.m - row) / 4);
  blocks.template operator()<2>((p.m - row) / 2);
  blocks.template operator()<1>(p.m - row);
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
  volatile float unknown = 0.5f;
  const Vec factor = splat(unknown), term = splat(unknown);
  Vec sums[kSums];
  RUNNER_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = splat(unknown + float(i));
  for (i64 round = 0; round < rounds; ++round) {
    RUNNER_UNROLL
    for (int i = 0; i < kSums / 2; ++i) {
      sums[2 * i] = fma(sums[2 * i], factor, term);
      sums[2 * i + 1] = fma(sums[2 * i + 1], factor, term);
    }
  }
  Vec total = zeros();
  for (Vec sum : sums) total += sum;
  unknown = sum_lanes(total);
  return 2.0 * kLanes * kSums * double(rounds);
}

}  // namespace
}  // namespace runner
