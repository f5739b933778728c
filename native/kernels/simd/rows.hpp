// Plain passes over rows of floats. kernels/kernel_table.hpp says what each computes.
#pragma once

#include "core/simd.hpp"
#include "kernels/kernel_table.hpp"

namespace runner {
namespace {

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

void add_outer(const float* means, const float* deviations, const float* row_noise, i64 rows,
               const float* column_noise, i64 columns, float* out) {
  for (i64 i = 0; i < rows; ++i) {
    for (i64 j = 0, at = i * columns; j < columns; j += kLanes, at += kLanes) {
      const i64 left = columns - j;
      const Vec noise = splat(row_noise[i]) * load(column_noise + j, left);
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
