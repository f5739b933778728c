// Passes over rows that surround the matrix products. kernels/table.hpp says what each computes.
#pragma once

#include "core/simd.hpp"
#include "kernels/table.hpp"

namespace runner {
namespace {

// Several rows at a time, which share each load of an offset and a scale.
template <int kRows>
RUNNER_INLINE void scale_block(const void* const* rows, i64 width, const float* offset,
                               const float* scale, float limit, float* out, i64 out_row) {
  const Vec low = splat(-limit), high = splat(limit);
  const float* from[kRows];
  for (int r = 0; r < kRows; ++r) from[r] = static_cast<const float*>(rows[r]);
  const auto scale_at = [&](i64 j, auto read) {
    const Vec centre = load(offset + j), factor = load(scale + j);
    RUNNER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      store(out + r * out_row + j,
            minimum(high, maximum(low, (read(from[r] + j) - centre) * factor)));
    }
  };
  i64 j = 0;
  for (; j + kLanes <= width; j += kLanes) scale_at(j, [](const float* at) { return load(at); });
  if (j < width) scale_at(j, [&](const float* at) { return load_first(at, width - j); });
}

void scale_rows(const void* const* rows, bool bytes, i64 count, i64 width, const float* offset,
                const float* scale, float limit, float* out, i64 out_row) {
  i64 i = 0;
  for (; bytes && i < count; ++i) {
    const u8* __restrict from = static_cast<const u8*>(rows[i]);
    float* to = out + i * out_row;
    for (i64 j = 0; j < width; ++j) to[j] = from[j];
    const void* widened = to;
    scale_block<1>(&widened, width, offset, scale, limit, to, out_row);
  }
  for (; i + 4 <= count; i += 4)
    scale_block<4>(rows + i, width, offset, scale, limit, out + i * out_row, out_row);
  for (; i < count; ++i)
    scale_block<1>(rows + i, width, offset, scale, limit, out + i * out_row, out_row);
}

void back_through(const float* relu_outputs, float* gradients, i64 rows, i64 width,
                  const float* start, float* sums) {
  const i64 stride = padded(width);
  for (i64 j = 0; j < width; j += kLanes) {
    Vec sum = start ? load(start + j) : zeros();
    for (i64 at = j; at < rows * stride; at += stride) {
      Vec gradient = load(gradients + at);
      if (relu_outputs) {
        gradient = select(zeros() < load(relu_outputs + at), gradient, zeros());
        store(gradients + at, gradient);
      }
      sum += gradient;
    }
    store(sums + j, sum);
  }
}

void copy_columns(const float* from, i64 from_row, i64 rows, i64 columns, float* to, i64 to_row) {
  const i64 whole = columns / kLanes * kLanes;
  for (i64 i = 0; i < rows; ++i) {
    for (i64 j = 0; j < whole; j += kLanes)
      store(to + i * to_row + j, load(from + i * from_row + j));
  }
  // Column by column, since masked stores are slow on some CPUs.
  for (i64 j = whole; j < columns; ++j) {
    for (i64 i = 0; i < rows; ++i) to[i * to_row + j] = from[i * from_row + j];
  }
}

void transpose(const float* from, i64 from_row, i64 rows, i64 columns, float* to, i64 to_row) {
  const i64 whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (i64 j = 0; j < whole_columns; j += 4) {
    for (i64 i = 0; i < whole_rows; i += 4) {
      transpose_4x4(from + i * from_row + j, from_row, to + j * to_row + i, to_row);
    }
  }
  for (i64 j = 0; j < columns; ++j) {
    for (i64 i = j < whole_columns ? whole_rows : 0; i < rows; ++i)
      to[j * to_row + i] = from[i * from_row + j];
  }
}

void sum_rows(const float* rows, i64 count, i64 stride, i64 width, float* out) {
  for (i64 j = 0; j < width; j += kLanes) {
    Vec sum = zeros();
    for (i64 i = 0; i < count; ++i) sum += load(rows + i * stride + j);
    store(out + j, sum, width - j);
  }
}

void combine(const float* x, float a, const float* y, float b, i64 count, float* out) {
  for (i64 i = 0; i < count; i += kLanes) {
    const i64 left = count - i;
    store(out + i, fma(load(x + i, left), splat(a), load(y + i, left) * splat(b)), left);
  }
}

void add_outer(const float* means, const float* deviations, const float* by_row, i64 rows,
               const float* by_column, i64 columns, float* out) {
  for (i64 i = 0; i < rows; ++i) {
    for (i64 j = 0, at = i * columns; j < columns; j += kLanes, at += kLanes) {
      const i64 left = columns - j;
      const Vec noise = splat(by_row[i]) * load(by_column + j, left);
      store(out + at,
            fma(load(deviations + at, left), noise, means ? load(means + at, left) : zeros()),
            left);
    }
  }
}

void column_moments(const float* rows, i64 count, i64 width, const float* centre, float* sums,
                    float* squares) {
  for (i64 j = 0; j < width; j += kLanes) {
    const i64 left = width - j;
    const Vec middle = load(centre + j, left);
    Vec sum = zeros(), square = zeros();
    for (i64 i = 0; i < count; ++i) {
      const Vec value = load(rows + i * width + j, left) - middle;
      sum += value;
      square = fma(value, value, square);
    }
    store(sums + j, sum, left);
    store(squares + j, square, left);
  }
}

float sum_squares(const float* values, i64 count) {
  Vec sum = zeros();
  for (i64 i = 0; i < count; i += kLanes) {
    const Vec value = load(values + i, count - i);
    sum = fma(value, value, sum);
  }
  return sum_lanes(sum);
}

}  // namespace
}  // namespace runner
