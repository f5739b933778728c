// The instructions of a plan, and the tile of rows that they run on. runner/engine/ writes them,
// and docs/engine.md explains the design.
//
// A *slot* is one cache line: one feature of 16 rows, which are a *group*. Each group of a tile has
// its own slots, at the same offsets. Whatever is the same for all rows, such as a weight, lies in
// the *uniform* memory. Operands are tables of offsets, so a view of a tensor costs nothing.
#pragma once

#include "core/base.hpp"

namespace runner {

using i32 = int;

constexpr i64 kLineFloats = 16;
constexpr i64 kMostGroups = 4;
constexpr i64 kTile = kMostGroups * kLineFloats;

// Each function's name, and how many operands it takes.
// clang-format off
#define RUNNER_FUNCTIONS(X) \
  X(copy, 1) X(abs, 1) X(floor, 1) X(round, 1) X(sqrt, 1) X(exp, 1) X(expm1, 1) X(log, 1) \
  X(log1p, 1) X(sin, 1) X(cos, 1) X(erf, 1) X(erfinv, 1) X(relu, 1) \
  X(sigmoid, 1) X(tanh, 1) X(gelu, 1) X(gelu_slope, 1) \
  X(add, 2) X(subtract, 2) X(multiply, 2) X(divide, 2) X(maximum, 2) X(minimum, 2) X(less, 2) \
  X(less_equal, 2) X(equal, 2) X(not_equal, 2) X(power, 2) X(atan2, 2) X(relu_backward, 2) \
  X(tanh_backward, 2) X(sigmoid_backward, 2) \
  X(where, 3) X(multiply_add, 3) X(lerp, 3) X(clamp, 3)
// clang-format on

enum class Function {
#define RUNNER_ENUMERATOR(name, operands) name,
  RUNNER_FUNCTIONS(RUNNER_ENUMERATOR)
#undef RUNNER_ENUMERATOR
};

// `out[i]` is the ith slot from the offset `out`. The letters are the tables, in their order. A
// reduction's function is add, maximum, or multiply for the sum of the products of two operands.
enum class Kind {
  map,     // out[i] = function(a[i], b[i], c[i]). Bit n of `flags` makes operand n uniform
  reduce,  // out[i] = the reduction of a[i, :] (and b[i, :]), which are `depth` long
  total,   // the same over the tile's rows too, into the float sums[out + i]
  // slots[e[m] + f[p]] = bias[m] + the sum over k of uniform[a[m] + b[k]] slots[c[k] + d[p]].
  // In each run of `depth`, b and c have the strides that they start with.
  // The optional g is the bias. With h, a result is 0 unless slots[h[m] + f[p]] is positive, as in
  // a ReLU's derivative. With kAccumulate, results add up in the `count` slots from `out`.
  product,
  // sums[out + d[m] + n] += the sum over p and the rows of slots[a[m] + b[p]] slots[c[p, n]], where
  // n is below `count`, rounded up to whole lines: the gradient of a weight.
  outer,
  scatter,  // out[i, a[i, j]] += b[i, j], for `count` times `number` results and j below `depth`
  // Along each `depth` rows, out[i] is the state before `state = a[i] state + b[i]`. It starts as
  // feature c[i] of the column `number`, which is d[0] wide. Without c it runs backward, from 0.
  scan,
  noise,    // out[i] is uniform in (0, 1), from the stream `number`
  require,  // fails the check `number` unless each a[i] is from 0 to `depth`
  // out[i] is feature i of the column `number`. With tables, it is
  // clamp((feature - uniform[a[0] + i]) uniform[a[1] + i], uniform[b[0]], uniform[b[1]]).
  load,
  store,    // feature i of the column `number` is a[i]
  save,     // copies `count` slots from `out` to the offset `number` of the kept memory
  restore,  // and back
  // The rest move single floats of the uniform memory.
  gather,  // uniform[out + i] = the reduction of a[i, :], which are `depth` long
  // uniform[out + i a[0] + j] = column[i, j], for `count` rows of `depth`, of the column `number`
  read,
  // column[i, j] = uniform[out + i a[0] + j a[1]], where a[0] or a[1] is 1
  write,
};

constexpr int kRelu = 1, kAccumulate = 2;  // a product's flags
constexpr int kMostTables = 8, kContiguousSlots = 4;

struct Table {
  const i32* at;
  i64 size;
};

struct Instruction {
  Kind kind;
  Function function;
  i32 out, count, depth, number, flags;
  Table tables[kMostTables];
  // This many instructions, starting here, run group by group, so that their operands stay in L1.
  i32 by_group = 0;
  // A map whose operands are consecutive slots or single floats, in multiples of kContiguousSlots.
  bool contiguous = false;
};

// A caller's array, [row, width].
struct Column {
  enum Type { floats, integers, bytes } type;
  void* data;  // null reads as zeros, and takes no writes
  i64 rows, width;
};

// Converts a float to a column's type. A value outside that type's range becomes 0.
template <class T>
static constexpr T narrowed(float value) {
  if constexpr (sizeof(T) == 1) return value >= 0 && value < 256 ? T(value) : 0;
  if constexpr (sizeof(T) == 8) return value > -9e18f && value < 9e18f ? T(value) : 0;
  return T(value);
}

// Rows that the next tile will load. Matrix products prefetch them a few cache lines at a time.
struct Prefetch {
  const u8* data = nullptr;
  const i64* indices = nullptr;
  i64 count = 0, row_bytes = 0, done_bytes = 0;
};

// With a row's position, this decides its noise.
struct NoiseKey {
  u64 seed = 0, draw = 0;
  u32 first_position = 0;
  float fixed_draw = 0;  // if above 0, every draw is this, for comparison with torch
};

struct Tile {
  i64 rows;
  float* slots;
  i64 group_floats;  // from one group's slots to the next's
  const float* uniform;
  const Column* columns = nullptr;
  const i64* indices = nullptr;         // of each row, in the columns that are loaded
  i64 position = 0, position_step = 1;  // row i is stored at position + i position_step
  float* sums = nullptr;
  float* kept = nullptr;
  i64 kept_floats = 0;  // of one group
  NoiseKey noise = {};
  Prefetch next_rows = {};
};

}  // namespace runner
