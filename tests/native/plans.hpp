// Builds arrays and plans by hand, and runs them. Part of check_kernels.cpp.
#pragma once

#include <bit>
#include <numeric>

#include "check.hpp"
#include "core/random.hpp"
#include "kernels/minibatch.hpp"

using namespace runner;

// Memory that converts to the kernels' arrays.
template <class T>
struct Owned : Array<T> {
  explicit Owned(Shape sizes = {}) {
    count = std::accumulate(sizes.begin(), sizes.end(), i64(1), std::multiplies<>());
    this->data = new T[size_t(count)]();
    this->owner = std::shared_ptr<T[]>(this->data);
    this->shape = sizes;
  }
  operator Array<const T>() const { return {this->data, this->shape, this->owner}; }
  T& operator[](i64 index) const { return this->data[index]; }
  i64 count;
};
using Floats = Owned<float>;

u64 draws = 0;  // set it back to get the same data again

Floats filled(Shape shape, float low, float high) {
  Random random(1, 0, draws);
  Floats values(shape);
  for (i64 i = 0; i < values.count; ++i) values[i] = low + (high - low) * unit_float(random.bits());
  return values;
}

Floats scalar(float value) { return filled({}, value, value); }

using Offsets = std::vector<i32>;

Offsets offsets(i64 first, i64 count, i64 stride = 1) {
  Offsets all;
  for (i64 i = 0; i < count; ++i) all.push_back(i32(first + i * stride));
  return all;
}

// `count` slots from the slot `first` on, `stride` slots apart.
Offsets slots(i64 first, i64 count, i64 stride = 1) {
  return offsets(first * kLineFloats, count, stride * kLineFloats);
}

// An Operation with defaults, which owns its tables.
struct Op {
  std::string kind, function = "copy";
  i64 out = 0, count = 0, depth = 0, number = 0, flags = 0;
  std::vector<Offsets> tables = {};

  operator Operation() const {
    Operation op{kind, function, i32(out), i32(count), i32(depth), i32(number), i32(flags), {}};
    for (const Offsets& table : tables) {
      const Owned<i32> copy({std::ssize(table)});
      std::ranges::copy(table, copy.data);
      op.tables.push_back(copy);
    }
    return op;
  }
};

Op load(i64 column, i64 slot, i64 count, std::vector<Offsets> scaling = {}) {
  return {"load", "copy", slot * kLineFloats, count, 0, column, 0, scaling};
}

Op store(i64 column, i64 slot, i64 count) {
  return {"store", "copy", 0, 0, 0, column, 0, {slots(slot, count)}};
}

Op map(const char* function, i64 slot, std::vector<Offsets> operands, i64 uniform_operands = 0) {
  const i64 count = std::ssize(operands[0]);
  return {"map", function, slot * kLineFloats, count, 0, 0, uniform_operands, operands};
}

// Writes a `[count, depth]` matrix that has these strides in the uniform memory.
Op write(i64 column, i64 from, i64 count, i64 depth, Offsets strides) {
  return {"write", "copy", from, count, depth, column, 0, {strides}};
}

using Pass = PassOf<Operations>;
constexpr i64 kSlots = 512, kKeptSlots = 8, kSums = 1 << 15;  // the last is where the sums start

Pass pass_of(Operations body, i64 sums = 0, i64 maxima = 0, Operations after = {}) {
  return {{{{}, body, false}}, kSums, sums, maxima, after};
}

// Runs plans on one minibatch, and keeps the bits of all the float columns.
struct Bench {
  Engine engine;
  i64 rows, groups;
  std::vector<u32> bits = {};

  // The row of the loaded columns that is at this position in the minibatch.
  i64 row(i64 place) const { return (rows - 1 - place) * 11 % rows; }

  void run(const Floats& constants, const std::vector<Pass>& passes,
           const std::vector<ColumnArray>& columns, i64 steps = 1, const Operations& before = {}) {
    const auto plan =
        std::make_shared<Plan>(kSlots * kLineFloats, kKeptSlots * kLineFloats, 2 * kSums, groups,
                               constants, before, passes, std::vector<std::string>{"a", "b"});
    const Owned<i64> order({rows});
    for (i64 place = 0; place < rows; ++place) order[place] = row(place);
    Batch(engine, plan, columns, steps, 0).run_rows(order);
    for (const ColumnArray& column : columns) {
      const auto* floats = std::get_if<Array<float>>(&*column);
      for (i64 i = 0; floats && i < floats->shape[0] * floats->shape[1]; ++i)
        bits.push_back(std::bit_cast<u32>(floats->data[i]));
    }
  }

  void run(const Pass& pass, const std::vector<ColumnArray>& columns, i64 steps = 1) {
    run(Floats({1}), {pass}, columns, steps);
  }
};
