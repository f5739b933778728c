// The SIMD kernels, as a table of plain functions over plain structs. kernels/simd/unit.cpp fills
// one table for each instruction set; the code that calls them is compiled once.
#pragma once

#include "kernels/instruction.hpp"

namespace runner {

// The kernels' own rows are padded to whole cache lines, so any instruction set can work in whole
// vectors there. Rows a large power of two apart would fall into few cache sets and evict each
// other, so those get a line more.
static constexpr i64 padded(i64 width) {
  const i64 whole = round_up(width, kLineFloats);
  return whole % 64 ? whole : whole + kLineFloats;
}

// c[m, n] = a[m, k] b[k, n]. Rows of b and c are padded.
struct Product {
  i64 m, n, k;
  const float* a;
  i64 a_row, a_column;  // strides, so that `a` may be a transpose
  const float* b;
  i64 b_row;
  float* c;
  i64 c_row;
};

// Arrays are [time, env] with `stride` between times; `values` has one more time than the rest.
struct AdvantageTile {
  i64 horizon, envs, stride;
  const float *rewards, *values, *final_values, *ratios;
  const bool *terminated, *truncated;
  float gamma, lambda, reward_clip, reward_scale, rho_clip, c_clip;
  float *advantages, *returns;
};

struct AdamStep {
  float gradient_scale, beta1, beta2, one_minus_beta1, one_minus_beta2, epsilon;
  float step_size;          // the learning rate over 1 - beta1^t
  float second_correction;  // 1 / sqrt(1 - beta2^t)
};

struct Kernels {
  const char* name;
  void (*multiply)(const Product&);
  // Runs instructions on a tile. Returns the number of a check that has failed, or -1.
  int (*interpret)(const Instruction*, i64 count, Tile&);
  // to[j, i] = from[i, j] for i < rows and j < columns.
  void (*transpose)(const float* from, i64 from_row, i64 rows, i64 columns, float* to, i64 to_row);
  // out = the sum of `count` padded rows that lie `stride` apart, in their order.
  void (*sum_rows)(const float* rows, i64 count, i64 stride, i64 width, float* out);
  // out = x * a + y * b; `out` may be either of them.
  void (*combine)(const float* x, float a, const float* y, float b, i64 count, float* out);
  // The sum of x - centre, then the sum of its squares, for each of `width` columns.
  void (*column_moments)(const float* rows, i64 count, i64 width, const float* centre, float* sums,
                         float* squares);
  float (*sum_squares)(const float* values, i64 count);
  // The uniforms that sample the actions of `count` envs: [env, part].
  void (*uniforms)(u64 seed, u32 first_index, u64 step, i64 count, i64 parts, float* out);
  // In place, from uniforms to standard normals.
  void (*normal_quantiles)(float* values, i64 count);
  // out = means + deviations * outer(row_noise, column_noise), unpadded; `means` may be null.
  void (*add_outer)(const float* means, const float* deviations, const float* row_noise, i64 rows,
                    const float* column_noise, i64 columns, float* out);
  void (*advantages)(const AdvantageTile&);
  void (*adam)(const AdamStep&, const float* gradients, float* first, float* second,
               float* parameters, i64 count);
  // Nothing but independent multiply-adds; returns how many operations it did.
  double (*burn)(i64 rounds);
};

}  // namespace runner
