// Passes over rows that surround the matrix products. kernels/table.hpp says what each computes.
#pragma once

#include "core/simd.hpp"
#include "kernels/table.hpp"

namespace runner {
namespace {

void scale_rows(const float* const* rows, i64 count, i64 width, const float* offset,
                const float* scale, float limit, float* out) {
  const Vec low = splat(-limit), high = splat(limit);
  const auto scaled = [=](Vec value, i64 j) {
    return minimum(high, maximum(low, (value - load(offset + j)) * load(scale + j)));
  };
  for (i64 i = 0; i < count; ++i, out += padded(width)) {
    const float* row = rows[i];
    i64 j = 0;
    for (; j + kLanes <= width; j += kLanes) store(out + j, scaled(load(row + j), j));
    if (j < width) store(out + j, scaled(load_first(row + j, width - j), j));
  }
}

void back_through(Activation activation, const float* outputs, float* gradients, i64 rows,
                  i64 width, const float* start, float* sums) {
  const i64 stride = padded(width);
  for (i64 j = 0; j < width; j += kLanes) {
    Vec sum = start ? load(start + j) : zeros();
    for (i64 at = j; at < rows * stride; at += stride) {
      Vec gradient = load(gradients + at);
      if (activation == Activation::relu) {
        gradient = select(zeros() < load(outputs + at), gradient, zeros());
        store(gradients + at, gradient);
      }
      sum += gradient;
    }
    store(sums + j, sum);
  }
}

void transpose(const float* from, i64 from_row, i64 rows, i64 columns, float* to, i64 to_row) {
  for (i64 j = 0; j < columns; ++j) {
    for (i64 i = 0; i < rows; ++i) to[j * to_row + i] = from[i * from_row + j];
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
