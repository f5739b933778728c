// The instructions that move rows between slots and other memory: load, store, save and restore.
#pragma once

#include "kernels/simd/elementwise.hpp"

namespace runner {
namespace {

struct Unscaled {
  RUNNER_INLINE Vec operator()(Vec x, i64) const { return x; }
};

template <bool kLimited>
struct Scaled {
  RUNNER_INLINE Vec operator()(Vec x, i64 feature) const {
    x = (x - splat(offsets[feature])) * splat(scales[feature]);
    return kLimited ? math::clamp(x, low, high) : x;
  }

  const float *offsets, *scales;
  Vec low, high;
};

// Features from `first` to `first + count` of 16 rows of floats. `count` is at least 4.
template <class Scale>
RUNNER_INLINE void transpose_rows(const float* const* rows, i64 first, i64 count, Scale scale,
                                  float* out) {
  for (i64 next = 0; next < count; next += 4) {
    const i64 at = opaque(smaller(next, count - 4));
    Vec columns[kLineVectors][4];
    RUNNER_UNROLL
    for (int v = 0; v < kLineVectors; ++v) load_columns(rows + v * kLanes, at, columns[v]);
    RUNNER_UNROLL
    for (int i = 0; i < 4; ++i) {
      const i64 feature = first + at + i;
      RUNNER_UNROLL
      for (int v = 0; v < kLineVectors; ++v) columns[v][i] = scale(columns[v][i], feature);
      RUNNER_UNROLL
      for (int v = 0; v < kLineVectors; ++v)
        store(out + feature * kLineFloats + v * kLanes, columns[v][i]);
    }
  }
}

// Lanes past the tile's last row repeat that row, so that they hold only valid values.
template <class T, class Scale>
void load_as(const Instruction& op, const Tile& tile, Scale scale) {
  constexpr i64 kPiece = 128;
  const T* data = static_cast<const T*>(tile.columns[op.number].data);
  const i64 width = op.count;
  float* out = tile.slots + op.out;
  for (i64 row = 0; row < tile.rows; row += kLineFloats, out += tile.group_floats) {
    const i64* indices = tile.indices + row;
    i64 repeated[kLineFloats];
    if (const i64 left = tile.rows - row; left < kLineFloats) {
      for (i64 i = 0; i < kLineFloats; ++i) repeated[i] = indices[smaller(i, left - 1)];
      indices = repeated;
    }
    const float* rows[kLineFloats];
    i64 done = 0;
    if constexpr (sizeof(T) == sizeof(float)) {
      if (width >= 4) {
        for (i64 i = 0; i < kLineFloats; ++i) rows[i] = opaque(data + indices[i] * width);
        transpose_rows(rows, 0, width, scale, out);
        continue;
      }
    } else {
      for (i64 count; (count = smaller(kPiece, width - done)) >= 4; done += count) {
        float converted[kLineFloats][kPiece];
        for (i64 i = 0; i < kLineFloats; ++i) {
          const T* from = data + indices[i] * width + done;
          for (i64 j = 0; j < count; ++j) converted[i][j] = float(from[j]);
          rows[i] = converted[i];
        }
        transpose_rows(rows, done, count, scale, out);
      }
    }
    for (; done < width; ++done) {
      float* slot = out + done * kLineFloats;
      RUNNER_UNROLL
      for (i64 i = 0; i < kLineFloats; ++i) slot[i] = float(data[indices[i] * width + done]);
      for (i64 at = 0; op.tables[0].size && at < kLineFloats; at += kLanes)
        store(slot + at, scale(load(slot + at), done));
    }
  }
}

template <class T>
RUNNER_INLINE void load_of(const Instruction& op, const Tile& tile) {
  const Table& scaling = op.tables[0];
  if (!scaling.size) return load_as<T>(op, tile, Unscaled());
  const float *offsets = tile.uniform + scaling.at[0], *scales = tile.uniform + scaling.at[1];
  if (!op.tables[1].size) return load_as<T>(op, tile, Scaled<false>{offsets, scales, {}, {}});
  const i32* limits = op.tables[1].at;
  load_as<T>(op, tile,
             Scaled<true>{offsets, scales, splat(tile.uniform[limits[0]]),
                          splat(tile.uniform[limits[1]])});
}

RUNNER_NOINLINE void load_column(const Instruction& op, const Tile& tile) {
  const Column& column = tile.columns[op.number];
  if (!column.data) {
    for (i64 group = 0; group < groups_end(tile); group += tile.group_floats)
      clear_slots(tile.slots + group + op.out, op.count);
  } else if (column.type == Column::floats) {
    load_of<float>(op, tile);
  } else {
    column.type == Column::bytes ? load_of<u8>(op, tile) : load_of<i64>(op, tile);
  }
}

template <class T>
void store_as(const Instruction& op, const Tile& tile) {
  const i64 width = op.tables[0].size, stride = tile.position_step * width;
  const float* slots = tile.slots;
  for (i64 row = 0; row < tile.rows; row += kLineFloats, slots += tile.group_floats) {
    T* out = static_cast<T*>(tile.columns[op.number].data) + tile.position * width + row * stride;
    const i64 rows = smaller(kLineFloats, tile.rows - row);
    i64 done = 0;
    if constexpr (sizeof(T) == sizeof(float)) {
      for (; rows == kLineFloats && done + kLanes <= width; done += kLanes) {
        const float* features[kLanes];
        for (i64 i = 0; i < kLanes; ++i) features[i] = slots + op.tables[0].at[done + i];
        for (i64 lane = 0; lane < kLineFloats; lane += 4) {
          Vec columns[4];
          load_columns(features, lane, columns);
          for (int i = 0; i < 4; ++i) store(out + (lane + i) * stride + done, columns[i]);
        }
      }
    }
    for (; done < width; ++done) {
      const float* slot = slots + op.tables[0].at[done];
      if (stride == 1 && rows == kLineFloats) {  // a separate loop, so that it is vectorised
        for (i64 i = 0; i < kLineFloats; ++i) out[i] = narrowed<T>(slot[i]);
        continue;
      }
      for (i64 i = 0; i < rows; ++i) out[i * stride + done] = narrowed<T>(slot[i]);
    }
  }
}

RUNNER_NOINLINE void store_column(const Instruction& op, const Tile& tile) {
  const Column& column = tile.columns[op.number];
  if (!column.data) return;
  if (column.type == Column::floats) return store_as<float>(op, tile);
  column.type == Column::bytes ? store_as<u8>(op, tile) : store_as<i64>(op, tile);
}

RUNNER_NOINLINE void save_or_restore(const Instruction& op, const Tile& tile) {
  const i64 floats = op.count * kLineFloats;
  for (i64 group = 0; group * kLineFloats < tile.rows; ++group) {
    float* slots = tile.slots + group * tile.group_floats + op.out;
    float* kept = tile.kept + group * tile.kept_floats + op.number;
    const float* from = op.kind == Kind::save ? slots : kept;
    float* to = op.kind == Kind::save ? kept : slots;
    for (i64 at = 0; at < floats; at += kLanes) store(to + at, load(from + at));
  }
}

}  // namespace
}  // namespace runner
