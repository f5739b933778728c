// The matrix products of a plan: linear layers and convolutions, forward and backward.
//
// A block of results stays in registers for the whole sum. Each iteration loads lines of one
// operand and broadcasts single floats of the other. Offsets come from tables, so nothing is
// packed, and a convolution needs no unfolded copy of its input.
#pragma once

#include "core/prefetch.hpp"
#include "kernels/simd/elementwise.hpp"

namespace runner {
namespace {

// How many lines a block is wide. A thin product, as of a value head, needs more of them than
// others to keep eight sums in flight.
constexpr int kMostLines = kLineVectors <= 2 ? 4 : 1;
constexpr i64 most_lines(i64 rows) {
  return kLineVectors != 2 || rows == 1 ? kMostLines : rows == 2 ? 2 : 1;
}
constexpr i64 kMostDepth = 192;  // so that a panel of lines stays in the first cache level
constexpr i64 kBandFloats = 1 << 14;

constexpr int block_rows(int lines) {
  const int vectors = lines * kLineVectors;
#ifdef RUNNER_ARM
  // Compilers load all of an iteration's floats first, and each takes a register.
  const int fit = (kRegisters - vectors) / (vectors + 1);
#else
  const int fit = (kRegisters - vectors - 1) / vectors;
#endif
  return fit >= 8 ? 8 : fit >= 6 ? 6 : fit >= 4 ? 4 : lines * kLineVectors <= 4 ? 2 : 1;
}

// results[line][result_rows[m]] = the sum over k of floats[rows[m] + float_steps[k]] times
// lines[line][line_steps[k]]. The steps come in runs, within which both have a fixed stride.
struct Panel {
  i64 m, k, run, float_stride, line_stride;
  const float* floats;
  const i32 *rows, *float_steps, *line_steps, *result_rows;
  const i32* biases;     // among the floats; may be null
  const i32* gate_rows;  // of gates[line]; may be null
  bool accumulate, relu;
  const float* lines[kMostLines];
  const float* gates[kMostLines];
  float* results[kMostLines];
};

RUNNER_INLINE void fetch_some(Prefetch& next) {
  constexpr i64 kBytes = 8 * 4 * kLineFloats;
  const u8* row = next.data + *next.indices * next.row_bytes;
  const i64 end = smaller(next.done_bytes + kBytes, next.row_bytes);
  for (i64 at = next.done_bytes; at < end; at += 4 * kLineFloats) prefetch(row + at);
  next.done_bytes = end;
  if (end < next.row_bytes) return;
  prefetch(row + end - 1);  // a row that starts inside a line may end in one more
  next.done_bytes = 0, ++next.indices, --next.count;
}

// `kOuter` says that the panel is one of `outer`, whose runs and strides are always the same.
template <int kRows, int kLines, bool kOuter>
RUNNER_NOINLINE void multiply_rows(const Panel& p, i64 row, i64 blocks, Prefetch& next_rows) {
  constexpr int kVectors = kLines * kLineVectors;
  for (; blocks > 0; --blocks, row += kRows) {
    if (next_rows.count > 0) fetch_some(next_rows);
    Vec sums[kRows][kVectors];
    const auto each_sum = [&](auto visit) RUNNER_INLINE_LAMBDA {
      RUNNER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        RUNNER_UNROLL
        for (int v = 0; v < kVectors; ++v)
          visit(sums[r][v], r, v / kLineVectors, v % kLineVectors * kLanes);
      }
    };
    const i32 *result_rows = p.result_rows + row, *biases = p.biases;
    const float* const floats = p.floats;
    if (kOuter) {  // a weight's gradient is seldom still in L1 or L2
      each_sum([&](Vec&, int r, int line, int at) {
        if (at == 0) prefetch(p.results[line] + result_rows[r]);
      });
    }
    if (!kOuter && biases) {
      each_sum([&](Vec& sum, int r, int, int) { sum = splat(floats[biases[row + r]]); });
    } else {
      each_sum([](Vec& sum, int, int, int) { sum = zeros(); });
    }

    const float *left[kRows], *right[kLines];
    RUNNER_UNROLL
    for (int r = 0; r < kRows; ++r) left[r] = opaque(floats + p.rows[row + r]);
    for (int line = 0; line < kLines; ++line) right[line] = p.lines[line];
    const auto iteration = [&](i64 float_step, i64 line_step) RUNNER_INLINE_LAMBDA {
      Vec lines[kVectors];
      RUNNER_UNROLL
      for (int v = 0; v < kVectors; ++v)
        lines[v] = load(right[v / kLineVectors] + line_step + v % kLineVectors * kLanes);
      RUNNER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vec factor = splat(left[r][float_step]);
        RUNNER_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(factor, lines[v], sums[r][v]);
      }
    };
    const i64 run = kOuter ? kLineFloats : p.run;
    const i64 float_stride = kOuter ? 1 : p.float_stride,
              line_stride = kOuter ? kLineFloats : p.line_stride;
    for (i64 k = 0; k < p.k; k += run) {
      i64 float_step = p.float_steps[k], line_step = p.line_steps[k];
      // Two iterations to a branch leave more of a shared core to the sums. Four run out of
      // registers.
      RUNNER_UNROLL_TWICE
      for (i64 iterations = run; iterations > 0; --iterations) {
        iteration(float_step, line_step);
        float_step = opaque(float_step + float_stride), line_step += line_stride;
      }
    }

    float* results[kLines];
    for (int line = 0; line < kLines; ++line) results[line] = p.results[line];
    const auto result = [&](int r, int line, int at)
                            RUNNER_INLINE_LAMBDA { return results[line] + result_rows[r] + at; };
    if (kOuter || p.accumulate) {
      // One at a time, because the results of a convolution's gradient overlap.
      each_sum([&](Vec& sum, int r, int line, int at) {
        float* to = result(r, line, at);
        store(to, sum = sum + load(to));
      });
      if (kOuter || !(p.relu || p.gate_rows)) continue;
    }
    if (p.relu) each_sum([](Vec& sum, int, int, int) { sum = math::relu(sum); });
    if (const i32* gate_rows = p.gate_rows) {
      each_sum([&](Vec& sum, int r, int line, int at) {
        sum = math::relu_backward(sum, load(p.gates[line] + gate_rows[row + r] + at));
      });
    }
    each_sum([&](Vec& sum, int r, int line, int at) { store(result(r, line, at), sum); });
  }
}

template <bool kOuter, int kLines = kMostLines>
void multiply_lines(const Panel& p, i64 lines, Prefetch& next_rows) {
  if constexpr (kLines > 1) {
    if (lines < kLines) return multiply_lines<kOuter, kLines / 2>(p, lines, next_rows);
  }
  constexpr int kRows = block_rows(kLines);
  i64 row = 0;
  const auto blocks = [&]<int kCount>(i64 count) {
    if (count > 0) multiply_rows<kCount, kLines, kOuter>(p, row, count, next_rows);
    row += count * kCount;
  };
  // The last eight rows go as four and four, since two rows would leave the FMA units waiting.
  blocks.template operator()<kRows>(p.m / kRows - (kRows == 6 && p.m % 6 == 2 && p.m > 2));
  if constexpr (kRows > 4) blocks.template operator()<4>((p.m - row) / 4);
  if constexpr (kRows > 2) blocks.template operator()<2>((p.m - row) / 2);
  if constexpr (kRows > 1) blocks.template operator()<1>(p.m - row);
}

// How many of the lines that are left the next panel takes: a power of two.
RUNNER_INLINE i64 panel_lines(i64 left, i64 rows) {
  return smaller<i64>(left == 3 ? 2 : left, most_lines(rows));
}

RUNNER_NOINLINE void product(const Instruction& op, Tile& tile) {
  const auto& [rows, float_steps, line_steps, places, result_rows, result_places, biases, gates] =
      op.tables;
  const i64 groups = divide_up(tile.rows, kLineFloats), all_lines = groups * places.size;
  for (i64 group = 0; op.flags & kAccumulate && group < groups; ++group)
    clear_slots(tile.slots + group * tile.group_floats + op.out, op.count);
  const i64 whole = float_steps.size, even = divide_up(whole, divide_up(whole, kMostDepth));
  // One long run is cut anywhere, and short ones only between them.
  const i64 depth = op.depth == whole ? even : round_up(even, op.depth);
  Panel p;
  p.floats = tile.uniform;
  p.float_stride = op.depth > 1 ? float_steps.at[1] - float_steps.at[0] : 0;
  p.line_stride = op.depth > 1 ? line_steps.at[1] - line_steps.at[0] : 0;
  for (i64 done = 0; done < whole; done += depth) {
    const bool last = done + depth >= whole;
    p.k = smaller(depth, whole - done), p.run = smaller<i64>(op.depth, p.k);
    p.float_steps = float_steps.at + done, p.line_steps = line_steps.at + done;
    p.accumulate = done > 0 || op.flags & kAccumulate, p.relu = last && op.flags & kRelu;
    // A band of weights serves all the lines while it is in a near cache.
    const i64 band = round_up(divide_up(rows.size, divide_up(rows.size * p.k, kBandFloats)), 48);
    for (i64 row = 0; row < rows.size; row += band) {
      p.m = smaller(band, rows.size - row), p.rows = rows.at + row,
      p.result_rows = result_rows.at + row;
      p.biases = done == 0 && biases.size ? biases.at + row : nullptr;
      p.gate_rows = last && gates.size ? gates.at + row : nullptr;
      float* slots = tile.slots;
      for (i64 left = all_lines, place = 0; left > 0;) {
        const i64 lines = panel_lines(left, p.m);
        for (i64 line = 0; line < lines; ++line) {
          if (place == places.size) place = 0, slots += tile.group_floats;
          p.lines[line] = slots + places.at[place];
          p.gates[line] = p.results[line] = slots + result_places.at[place++];
        }
        multiply_lines<false>(p, lines, tile.next_rows);
        left -= lines;
      }
    }
  }
}

// Up to 16 features of one group, as a line for each row. Rows past the tile's last are zero.
RUNNER_INLINE void rows_of_slots(const float* slots, const i32* features, i64 count, i64 rows,
                                 float* out) {
  const float* from[kLineFloats];
  for (i64 i = 0; i < kLineFloats; ++i) from[i] = slots + features[smaller(i, count - 1)];
  for (int v = 0; v < kLineVectors; ++v) {
    RUNNER_UNROLL
    for (i64 row = 0; row < kLineFloats; row += 4) {
      Vec columns[4];
      load_columns(from + v * kLanes, row, columns);
      for (int i = 0; i < 4; ++i) store(out + (row + i) * kLineFloats + v * kLanes, columns[i]);
    }
  }
  if (rows < kLineFloats) clear_slots(out + rows * kLineFloats, kLineFloats - rows);
}

// The sum goes along the lanes, so one operand is transposed, a panel at a time.
RUNNER_NOINLINE void outer(const Instruction& op, Tile& tile) {
  constexpr i64 kMostPieces = 8;  // each is one group at one place
  const Table &rows = op.tables[0], &places = op.tables[1], &features = op.tables[2];
  const i64 pieces = divide_up(tile.rows, kLineFloats) * places.size;
  const i64 all_lines = divide_up(op.count, kLineFloats);
  alignas(64) float transposed[kMostLines][kMostPieces * kLineFloats * kLineFloats];
  i32 float_steps[kMostPieces * kLineFloats], line_steps[kMostPieces * kLineFloats];
  i64 group_of[kMostPieces], place_of[kMostPieces];
  Panel p{};
  p.m = rows.size, p.floats = tile.slots, p.rows = rows.at, p.result_rows = op.tables[3].at;
  p.float_steps = float_steps, p.line_steps = line_steps;
  for (i64 done = 0, group = 0, place = 0; done < pieces; done += kMostPieces) {
    const i64 count = smaller(kMostPieces, pieces - done);
    for (i64 piece = 0; piece < count; ++piece) {
      if (place == places.size) place = 0, ++group;
      float_steps[piece * kLineFloats] = i32(group * tile.group_floats + places.at[place]);
      line_steps[piece * kLineFloats] = i32(piece * kLineFloats * kLineFloats);
      group_of[piece] = group, place_of[piece] = place++;
    }
    p.k = count * kLineFloats;
    for (i64 first = 0; first < all_lines;) {
      const i64 lines = panel_lines(all_lines - first, p.m);
      for (i64 line = 0; line < lines; ++line, ++first) {
        const i64 feature = first * kLineFloats;
        for (i64 piece = 0; piece < count; ++piece) {
          rows_of_slots(tile.slots + group_of[piece] * tile.group_floats,
                        features.at + place_of[piece] * op.count + feature, op.count - feature,
                        tile.rows - group_of[piece] * kLineFloats,
                        transposed[line] + piece * kLineFloats * kLineFloats);
        }
        p.lines[line] = transposed[line], p.results[line] = tile.sums + op.out + feature;
      }
      multiply_lines<true>(p, lines, tile.next_rows);
    }
  }
}

}  // namespace
}  // namespace runner
