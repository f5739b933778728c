// The instructions that compute slots from slots, lane by lane: map, reduce, total, scatter and
// require. kernels/instruction.hpp says what each does.
#pragma once

#include "kernels/instruction.hpp"
#include "kernels/simd/math.hpp"

// The maps have over a hundred instantiations, which compile slowly if unrolled and sanitized.
#ifdef __SANITIZE_ADDRESS__
#define RUNNER_UNROLL_MAP
#else
#define RUNNER_UNROLL_MAP RUNNER_UNROLL
#endif

namespace runner {
namespace {

constexpr int kLineVectors = kLineFloats / kLanes;

// Where the slots of a tile's last group end.
RUNNER_INLINE i64 groups_end(const Tile& tile) {
  return divide_up(tile.rows, kLineFloats) * tile.group_floats;
}

// One operand of one element: a slot, or a float of the uniform memory.
template <bool kUniform>
struct Operand {
  RUNNER_INLINE Operand(const float* slots, const float* uniform, i32 offset)
      : slot(kUniform ? slots : slots + offset), value(splat(kUniform ? uniform[offset] : 0)) {}
  RUNNER_INLINE Vec operator[](i64 at) const { return kUniform ? value : load(slot + at); }

  const float* slot;
  Vec value;
};

template <class Apply, int kOperands, class A, class B, class C>
RUNNER_INLINE Vec applied(const A& a, [[maybe_unused]] const B& b, [[maybe_unused]] const C& c,
                          i64 at) {
  if constexpr (kOperands == 1) return Apply()(a[at]);
  if constexpr (kOperands == 2) return Apply()(a[at], b[at]);
  if constexpr (kOperands == 3) return Apply()(a[at], b[at], c[at]);
}

template <class Apply, int kOperands, int kFlags>
RUNNER_NOINLINE void map_as(const Instruction& op, const Tile& tile) {
  const i32 *first = op.tables[0].at, *second = op.tables[1].at, *third = op.tables[2].at;
  const i64 count = op.count, offset = op.out, stride = tile.group_floats, end = groups_end(tile);
  const float* uniform = tile.uniform;
  float* slots = tile.slots;
  for (float* const stop = slots + end; slots < stop; slots += stride) {
    float* out = slots + offset;
    i64 i = 0;
    do {
      const Operand<(kFlags & 1) != 0> a(slots, uniform, first[i]);
      const Operand<(kFlags & 2) != 0> b(slots, uniform, kOperands > 1 ? second[i] : 0);
      const Operand<(kFlags & 4) != 0> c(slots, uniform, kOperands > 2 ? third[i] : 0);
      Vec results[kLineVectors];
      RUNNER_UNROLL_MAP
      for (int v = 0; v < kLineVectors; ++v)
        results[v] = applied<Apply, kOperands>(a, b, c, v * kLanes);
      RUNNER_UNROLL_MAP
      for (int v = 0; v < kLineVectors; ++v) store(out + v * kLanes, results[v]);
      out += kLineFloats;
    } while (++i < count);
  }
}

// Like map_as, for operands that are consecutive slots or one float, and so need no table.
template <class Apply, int kOperands, int kFlags>
RUNNER_NOINLINE void map_contiguous(const Instruction& op, const Tile& tile) {
  constexpr int kVectors = kContiguousSlots * kLineVectors;
  const i64 floats = op.count * kLineFloats, stride = tile.group_floats;
  const auto first = [&](int i) { return i < kOperands ? op.tables[i].at[0] : 0; };
  float* slots = tile.slots;
  for (float* const stop = slots + groups_end(tile); slots < stop; slots += stride) {
    const Operand<(kFlags & 1) != 0> a(slots, tile.uniform, first(0));
    const Operand<(kFlags & 2) != 0> b(slots, tile.uniform, first(1));
    const Operand<(kFlags & 4) != 0> c(slots, tile.uniform, first(2));
    float* out = slots + op.out;
    for (i64 start = 0; start < floats; start += kVectors * kLanes) {
      RUNNER_UNROLL_MAP
      for (int v = 0; v < kVectors; ++v)
        store(out + start + v * kLanes, applied<Apply, kOperands>(a, b, c, start + v * kLanes));
    }
  }
}

// Only `copy` may have nothing but uniform operands.
template <class Apply, int kOperands, int kFlags = 0>
RUNNER_INLINE void map_with(const Instruction& op, const Tile& tile) {
  if constexpr (kFlags + 2 < 1 << kOperands) {
    if (op.flags != kFlags) return map_with<Apply, kOperands, kFlags + 1>(op, tile);
  }
  // A function of one operand is long enough for its table to cost nothing.
  if constexpr (kOperands > 1) {
    if (op.contiguous) return map_contiguous<Apply, kOperands, kFlags>(op, tile);
  }
  map_as<Apply, kOperands, kFlags>(op, tile);
}

#define RUNNER_FUNCTOR(name, operands)                  \
  struct Apply_##name {                                 \
    template <class... Operands>                        \
    RUNNER_INLINE Vec operator()(Operands... x) const { \
      return math::name(x...);                          \
    }                                                   \
  };
RUNNER_FUNCTIONS(RUNNER_FUNCTOR)
#undef RUNNER_FUNCTOR

RUNNER_INLINE void map(const Instruction& op, const Tile& tile) {
  if (op.function == Function::copy && op.flags) return map_as<Apply_copy, 1, 1>(op, tile);
  switch (op.function) {
#define RUNNER_CASE(name, operands) \
  case Function::name:              \
    return map_with<Apply_##name, operands>(op, tile);
    RUNNER_FUNCTIONS(RUNNER_CASE)
#undef RUNNER_CASE
  }
}

// Reduces `depth` slots of one group, in two chains so that the additions overlap.
template <Function kFunction>
struct Reduction {
  static RUNNER_INLINE Vec none() { return splat(kFunction == Function::maximum ? -INFINITY : 0); }
  static RUNNER_INLINE Vec join(Vec a, Vec b) {
    return kFunction == Function::maximum ? math::maximum(a, b) : a + b;
  }

  static RUNNER_INLINE void over(const float* slots, const Instruction& op, i64 element,
                                 Vec (&even)[kLineVectors]) {
    const i32 *a = op.tables[0].at, *b = op.tables[1].at;
    const auto take = [&](i64 k, Vec* sums) RUNNER_INLINE_LAMBDA {
      RUNNER_UNROLL
      for (int v = 0; v < kLineVectors; ++v) {
        const Vec x = load(slots + a[k] + v * kLanes);
        if constexpr (kFunction == Function::multiply) {
          sums[v] = fma(x, load(slots + b[k] + v * kLanes), sums[v]);
        } else {
          sums[v] = join(sums[v], x);
        }
      }
    };
    Vec odd[kLineVectors];
    for (int v = 0; v < kLineVectors; ++v) even[v] = odd[v] = none();
    i64 k = element * op.depth;
    const i64 end = k + op.depth;
    for (; k + 1 < end; k += 2) take(k, even), take(k + 1, odd);
    if (k < end) take(k, even);
    for (int v = 0; v < kLineVectors; ++v) even[v] = join(even[v], odd[v]);
  }

  static RUNNER_NOINLINE void within_rows(const Instruction& op, const Tile& tile) {
    for (i64 group = 0, end = groups_end(tile); group < end; group += tile.group_floats) {
      float* slots = tile.slots + group;
      for (i64 i = 0; i < op.count; ++i) {
        Vec sums[kLineVectors];
        over(slots, op, i, sums);
        for (int v = 0; v < kLineVectors; ++v)
          store(slots + op.out + i * kLineFloats + v * kLanes, sums[v]);
      }
    }
  }

  // One element's terms, over all the rows, in the lanes of one vector.
  static RUNNER_INLINE Vec of_all_rows(const Instruction& op, const Tile& tile, i64 element) {
    const float* slots = tile.slots;
    Vec all = none();
    i64 left = tile.rows;
    if (kFunction == Function::add && op.depth == 1) {  // a bias's gradient, or a mean loss
      const i64 stride = tile.group_floats, offset = op.tables[0].at[element];
      for (; left >= kLineFloats; left -= kLineFloats, slots += stride) {
        Vec sum = load(slots + offset);
        for (int v = 1; v < kLineVectors; ++v) sum += load(slots + offset + v * kLanes);
        all += sum;
      }
    }
    for (; left > 0; left -= kLineFloats, slots += tile.group_floats) {
      Vec sums[kLineVectors];
      over(slots, op, element, sums);
      for (int v = 0; v < kLineVectors; ++v) {
        if (left < kLineFloats) sums[v] = select(first_lanes(left - v * kLanes), sums[v], none());
        all = join(all, sums[v]);
      }
    }
    return all;
  }

  // The lanes are joined for kLanes elements at once, by transposing them.
  static RUNNER_NOINLINE void over_rows(const Instruction& op, const Tile& tile) {
    float lanes[kLanes][kLanes];
    const float* rows[kLanes];
    for (i64 i = 0; i < kLanes; ++i) rows[i] = lanes[i];
    for (i64 first = 0; first < op.count; first += kLanes) {
      for (i64 i = 0; i < kLanes; ++i)
        store(lanes[i], first + i < op.count ? of_all_rows(op, tile, first + i) : none());
      float* out = tile.sums + op.out + first;
      Vec all = load(out), columns[4];
      for (i64 at = 0; at < kLanes; at += 4) {
        load_columns(rows, at, columns);
        all = join(all, join(join(columns[0], columns[1]), join(columns[2], columns[3])));
      }
      store(out, all);
    }
  }

  static RUNNER_INLINE void run(const Instruction& op, const Tile& tile) {
    op.kind == Kind::reduce ? within_rows(op, tile) : over_rows(op, tile);
  }
};

RUNNER_INLINE void reduce(const Instruction& op, const Tile& tile) {
  if (op.function == Function::add) return Reduction<Function::add>::run(op, tile);
  if (op.function == Function::maximum) return Reduction<Function::maximum>::run(op, tile);
  Reduction<Function::multiply>::run(op, tile);
}

RUNNER_INLINE void clear_slots(float* slots, i64 count) {
  for (i64 at = 0; at < count * kLineFloats; at += kLanes) store(slots + at, zeros());
}

// An index that is out of range goes to the nearest end. The plan checks for those itself.
RUNNER_NOINLINE void scatter(const Instruction& op, const Tile& tile) {
  const Vec last = splat(float(op.number - 1));
  for (i64 group = 0, end = groups_end(tile); group < end; group += tile.group_floats) {
    float* slots = tile.slots + group;
    clear_slots(slots + op.out, i64(op.count) * op.number);
    for (i64 k = 0; k < i64(op.count) * op.depth; ++k) {
      float* out = slots + op.out + k / op.depth * op.number * kLineFloats;
      const float *indices = slots + op.tables[0].at[k], *values = slots + op.tables[1].at[k];
      float limited[kLineFloats];
      for (i64 at = 0; at < kLineFloats; at += kLanes) {
        const Vec index = load(indices + at);
        store(limited + at, select(zeros() < index, minimum(index, last), zeros()));
      }
      for (int lane = 0; lane < kLineFloats; ++lane)
        out[int(limited[lane]) * kLineFloats + lane] += values[lane];
    }
  }
}

RUNNER_NOINLINE bool holds(const Instruction& op, const Tile& tile) {
  Vec failures = zeros();
  for (i64 row = 0; row < tile.rows; row += kLanes) {
    const float* lanes = tile.slots + row / kLineFloats * tile.group_floats + row % kLineFloats;
    Vec outside = zeros();
    for (i64 i = 0; i < op.tables[0].size; ++i) {
      const Vec x = load(lanes + op.tables[0].at[i]);
      outside += math::not_equal(x, math::clamp(x, zeros(), splat(float(op.depth))));
    }
    failures += select(first_lanes(tile.rows - row), outside, zeros());
  }
  return sum_lanes(failures) == 0;
}

}  // namespace
}  // namespace runner
