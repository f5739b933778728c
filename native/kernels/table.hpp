// The SIMD kernels, as a table of plain functions over plain structs. kernels/simd/unit.cpp fills
// one table for each instruction set; the code that calls them is compiled once.
#pragma once

#include "core/base.hpp"

namespace runner {

// Samples that go through the network together. At 64, a tile's activations stay in the first or
// second cache level, and each load of a weight gradient is shared by 64 multiply-adds.
constexpr i64 kTile = 64;

// The kernels' own rows are padded to whole cache lines, so any instruction set can work in whole
// vectors there. Rows a large power of two apart would fall into few cache sets and evict each
// other, so those get a line more.
constexpr i64 kLineFloats = 16;
static constexpr i64 padded(i64 width) {
  const i64 whole = round_up(width, kLineFloats);
  return whole % 64 ? whole : whole + kLineFloats;
}

enum class Activation { relu, tanh, gelu };

// Memory that is needed soon. A product asks for it a little at a time, so that it arrives behind
// the arithmetic.
struct Upcoming {
  const void* const* rows = nullptr;
  i64 count = 0, bytes = 0;
};

// c[m, n] = start + a[m, k] b[k, n]. Rows of b, c and start are padded.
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
  bool relu = false;
  Upcoming upcoming = {};
};

// Steps of a recurrent layer, in padded rows of `width`: [step, sequence].
struct CellTile {
  i64 steps, sequences, width;
  const bool* starts;  // by row: the state is zero before it. Null for none
  // [sequence, state_row]. Forward, the state; backward, the gradient by it. Both are updated.
  float* state;
  i64 state_row;
  float* gates;   // side by side in a row. Forward activates them; backward leaves their gradients
  float* before;  // the state that each row started from
  const float* inputs;  // MinGRU's
  float* outputs;       // backward: the gradients by them
};

constexpr i64 kMostAtoms = 256;

// As in runner/envs/actions.py. A network that is no policy has `none`.
struct Readout {
  enum Kind { odds, squashed, values, none } kind = odds;
  bool duelling = false;
  i64 atoms = 1;
  float low = 0, high = 0;
};

struct ActionSpace {
  i64 parts;
  const i64* choices;  // of each part; null where the action is continuous
  i64 all_choices;
  Readout readout;
};

// Heads and sampling work on [feature, kTile] arrays, so that a vector holds one feature of several
// samples.
struct DistributionTile {
  i64 rows;
  ActionSpace space;
  const float* outputs;  // the network's: the distribution's parameters, then the value
  const float* masks;    // 1 for a legal choice and 0 for another; null where all are legal
};

constexpr int kMostNames = 8;

struct HeadTile : DistributionTile {
  i64 width;
  const float* actions;
  const float* columns[kMostNames];  // in the order of Head::columns; null where left out
  const float* coefficients;         // in the order of Head::coefficients
  float weight;                      // of one sample in the mean
  float* gradients;                  // written: of the mean loss, by each output
  float* diagnostics;                // added to: sums over the samples
  float* results;                    // written: in the order of Head::results
};

// The twin of the Python loss that has the same name. Lists end at the first null.
struct Head {
  const char* name;
  const char* columns[kMostNames];
  int required_columns;  // those after them may be left out
  const char* coefficients[kMostNames];
  const char* diagnostics[kMostNames];
  const char* results[kMostNames];  // one value for each sample
  void (*run)(const HeadTile&);
};

// How many features an argument or a result has.
enum class Width { one, two, parts, outputs, mask };
constexpr int kMostResults = 2;

// Arrays are [feature, kTile], in the order of a Function's lists.
struct CallTile {
  i64 rows;
  ActionSpace space;
  const float* inputs[kMostNames];  // null for a mask that the env does not have
  float* by_inputs[kMostNames];     // added to; null where nobody needs them
  float* results[kMostResults];
  const float* by_results[kMostResults];
  const float* settings;
  float weight;        // of one sample in the mean
  float* diagnostics;  // added to: sums over the samples
};

// The twin of the Python head that has the same name, as a node of a graph. A loss has diagnostics,
// of which the first is minimised; its `forward` adds its gradients too.
struct Function {
  const char* name;
  const char* inputs[kMostNames];
  Width input_widths[kMostNames];
  const char* results[kMostNames];
  Width result_widths[kMostResults];
  const char* settings[kMostNames];
  const char* diagnostics[kMostNames];
  void (*forward)(const CallTile&);
  void (*backward)(const CallTile&);
  Readout::Kind readout;  // of the action space that it takes
};

struct SampleTile : DistributionTile {
  const float* uniforms;  // null takes the likeliest action
  float* actions;
  float* log_probs;  // written for odds alone
  float exploration;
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
  // out[i] = (rows[i] - offset) * scale, cut to +-limit, in padded rows `out_row` apart.
  void (*scale_rows)(const void* const* rows, bool bytes, i64 count, i64 width, const float* offset,
                     const float* scale, float limit, float* out, i64 out_row);
  // Each value's activation and its slope there, in padded rows.
  void (*activate)(Activation, const float* in, i64 rows, i64 width, float* out, float* slopes);
  // out = x * y, in padded rows.
  void (*product_of)(const float* x, const float* y, i64 rows, i64 width, float* out);
  // sums = start + the sum of the rows. Where `relu_outputs` are given, the gradients are first
  // taken back through that ReLU, in place.
  void (*back_through)(const float* relu_outputs, float* gradients, i64 rows, i64 width,
                       const float* start, float* sums);
  // Backward, MinGRU turns the gradients by its outputs into the skip's part of those by its
  // inputs.
  void (*min_gru)(const CellTile&);
  void (*min_gru_back)(const CellTile&);
  // One step each. The state is h and then c; `before` is c's alone.
  void (*lstm)(const CellTile&);
  void (*lstm_back)(const CellTile&);
  // to[i, j] = from[i, j] for i < rows and j < columns.
  void (*copy_columns)(const float* from, i64 from_row, i64 rows, i64 columns, float* to,
                       i64 to_row);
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
  // [part, kTile].
  void (*uniforms)(u64 seed, u32 first_index, u64 step, i64 count, i64 parts, float* out);
  // In place, from uniforms to standard normals.
  void (*normal_quantiles)(float* values, i64 count);
  // out = means + deviations * (rows columns'), all unpadded; `means` may be null.
  void (*add_outer)(const float* means, const float* deviations, const float* by_row, i64 rows,
                    const float* by_column, i64 columns, float* out);
  void (*sample)(const SampleTile&);
  void (*advantages)(const AdvantageTile&);
  void (*adam)(const AdamStep&, const float* gradients, float* first, float* second,
               float* parameters, i64 count);
  // Nothing but independent multiply-adds; returns how many operations it did.
  double (*burn)(i64 rounds);
  const Head* heads;
  int head_count;
  const Function* functions;
  int function_count;
};

}  // namespace runner
