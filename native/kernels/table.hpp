// The SIMD kernels, as a table of plain functions over plain structs. kernels/simd/unit.cpp fills
// one table for each instruction set; the code that calls them is compiled once.
#pragma once

#include "core/base.hpp"

namespace runner {

// Samples that go through the network together. At 64, a tile's activations stay in the first or
// second cache level, and each load of a weight gradient is shared by 64 multiply-adds.
constexpr i64 kTile = 64;

// The kernels' own rows are padded to whole cache lines, so any instruction set can work in whole
// vectors there.
constexpr i64 kLineFloats = 16;
static constexpr i64 padded(i64 width) { return round_up(width, kLineFloats); }

enum class Activation { none, relu };

// Memory that is needed soon. A product asks for it a little at a time, so that it arrives behind
// the arithmetic.
struct Upcoming {
  const float* const* rows = nullptr;
  i64 count = 0, width = 0;
};

// c[m, n] = activation(start + a[m, k] b[k, n]). Rows of b, c and start are padded.
struct Product {
  i64 m, n, k;
  const float* a;
  i64 a_row, a_column;  // strides, so that `a` may be a transpose
  const float* b;
  i64 b_row;
  float* c;
  i64 c_row;
  const float* start = nullptr;  // null for zeros, a bias with stride 0, or c itself
  i64 start_row = 0;
  Activation activation = Activation::none;
  Upcoming upcoming = {};
};

// Heads work on [feature, kTile] arrays, so that a vector holds one feature of several samples.
struct HeadTile {
  i64 rows, width;
  const float* outputs;       // the network's
  const float* columns;       // the samples' data, in the order of Head::columns
  const float* coefficients;  // in the order of Head::coefficients
  float weight;               // of one sample in the mean
  float* gradients;           // written: of the mean loss, by each output
  float* diagnostics;         // added to: sums over the samples
};

constexpr int kMostNames = 8;

// The twin of the Python loss that has the same name. Lists end at the first null.
struct Head {
  const char* name;
  const char* columns[kMostNames];
  const char* coefficients[kMostNames];
  const char* diagnostics[kMostNames];
  void (*run)(const HeadTile&);
};

struct SampleTile {
  i64 rows, actions;
  const float* logits;    // [action, kTile]
  const float* uniforms;  // [kTile]; null takes the likeliest action
  i64* chosen;
  float* log_probs;
};

// Arrays are [time, env] with `stride` between times; `values` has one more time than the rest.
struct AdvantageTile {
  i64 horizon, envs, stride;
  const float *rewards, *values, *final_values;
  const bool *terminated, *truncated;
  float gamma, lambda, reward_clip, reward_scale;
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
  // out[i] = (rows[i] - offset) * scale, cut to +-limit, in padded rows.
  void (*scale_rows)(const float* const* rows, i64 count, i64 width, const float* offset,
                     const float* scale, float limit, float* out);
  // Takes `gradients` back through the activation that gave `outputs`, in place, and adds up rows.
  void (*back_through)(Activation, const float* outputs, float* gradients, i64 rows, i64 width,
                       const float* start, float* sums);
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
  void (*uniforms)(u64 seed, u32 first_index, u64 step, i64 count, float* out);
  void (*sample)(const SampleTile&);
  void (*advantages)(const AdvantageTile&);
  void (*adam)(const AdamStep&, const float* gradients, float* first, float* second,
               float* parameters, i64 count);
  // Nothing but independent multiply-adds; returns how many operations it did.
  double (*burn)(i64 rounds);
  const Head* heads;
  int head_count;
};

}  // namespace runner
