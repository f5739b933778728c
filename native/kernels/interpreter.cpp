#include "kernels/interpreter.hpp"

#include <cmath>

namespace runner {
namespace {

// Below this many floats, one thread finishes a copy before others could wake up.
constexpr i64 kFloatsForThreads = 1 << 15;

template <class T>
void read_as(const T* from, i64 rows, i64 width, float* to, i64 to_row) {
  for (i64 i = 0; i < rows; ++i) {
    std::transform(from + i * width, from + (i + 1) * width, to + i * to_row,
                   [](T value) { return float(value); });
  }
}

template <class T>
void write_as(const float* from, const i32* strides, i64 rows, i64 width, T* to) {
  for (i64 i = 0; i < rows; ++i) {
    for (i64 j = 0; j < width; ++j) *to++ = narrowed<T>(from[i * strides[0] + j * strides[1]]);
  }
}

}  // namespace

Interpreter::Interpreter(Engine engine, std::shared_ptr<Plan> plan, std::vector<ColumnArray> arrays)
    : engine_(std::move(engine)),
      plan_(std::move(plan)),
      arrays_(std::move(arrays)),
      // An odd number of cache lines, so that a slot's groups fall into different cache sets.
      group_floats_(round_up(plan_->slots, 64 * kLineFloats) + 17 * kLineFloats),
      uniform_(plan_->uniform) {
  require(arrays_.size() >= plan_->columns().size(), "a column is missing");
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const ColumnUse use = i < plan_->columns().size() ? plan_->columns()[i] : ColumnUse{};
    const std::string name = "column " + std::to_string(i);
    Column column{Column::floats, nullptr, 0, use.width};
    if (arrays_[i] && use.role != ColumnUse::none) {
      const auto take = [&](const auto& array) {
        column = {Column::Type(arrays_[i]->index()), array.data, array.axis(0, 2, name), use.width};
        array.expect({column.rows, use.width}, name);
      };
      std::visit(take, *arrays_[i]);
    }
    const bool whole = use.role == ColumnUse::read || use.role == ColumnUse::written;
    require(!whole || column.rows == 1, name + " must be one row");
    columns_.push_back(column);
  }
  std::ranges::copy(plan_->constants, uniform());
  for (int thread = 0; thread < engine_.pool().threads(); ++thread)
    slots_.emplace_back(plan_->groups * group_floats_);
}

Tile Interpreter::tile(i64 rows, int thread) const {
  return {rows, slots_[size_t(thread)].data(), group_floats_, uniform(), columns_.data()};
}

void Interpreter::run(std::span<const Instruction> list, Tile& tile) const {
  const int failed = engine_.kernels().interpret(list.data(), std::ssize(list), tile);
  if (failed >= 0) throw CheckError(plan_->checks[size_t(failed)]);
}

// Here a slot is 16 floats of the uniform memory. Neighbouring reads, or writes, are independent.
void Interpreter::run_uniform(const Plan::List& list, const NoiseKey& noise) const {
  Tile tile{kLineFloats, uniform(), 1, uniform()};
  tile.noise = noise;
  const auto transfers = [](const Instruction& op) { return op.kind >= Kind::read; };
  for (auto first = list.begin(); first != list.end();) {
    auto end = first;
    i64 floats = 0;
    for (; end != list.end() && transfers(*end) && end->kind == first->kind; ++end)
      floats += i64(end->count) * end->depth;
    if (end == first) end = std::find_if(first, list.end(), transfers);
    const i64 count = end - first;
    engine_.pool().split(count, floats < kFloatsForThreads ? count : 1, [&](i64 at, i64 size, int) {
      for (i64 i = at; i < at + size; ++i) run_uniform(first[i], tile);
    });
    first = end;
  }
}

void Interpreter::run_uniform(const Instruction& op, Tile& tile) const {
  if (op.kind == Kind::gather) return gather(op);
  if (op.kind >= Kind::read) return transfer(op);
  run({&op, 1}, tile);
}

void Interpreter::gather(const Instruction& op) const {
  float* memory = uniform();
  const i32* from = op.tables[0].at;
  for (i64 i = 0; i < op.count; ++i, from += op.depth) {
    float result = memory[from[0]];
    if (op.function == Function::maximum) {
      for (i64 k = 1; k < op.depth; ++k) {
        if (const float x = memory[from[k]]; x > result || std::isnan(x)) result = x;
      }
    } else if (op.depth > 1) {
      double sums[4] = {};  // four chains, so that the additions overlap
      i64 k = 0;
      for (; k + 4 <= op.depth; k += 4) {
        for (int chain = 0; chain < 4; ++chain) sums[chain] += memory[from[k + chain]];
      }
      for (; k < op.depth; ++k) sums[0] += memory[from[k]];
      result = float(sums[0] + sums[1] + sums[2] + sums[3]);
    }
    memory[op.out + i] = result;
  }
}

void Interpreter::transfer(const Instruction& op) const {
  const Column& column = columns_[size_t(op.number)];
  const i32* strides = op.tables[0].at;
  const i64 rows = op.count, width = op.depth;
  float *memory = uniform() + op.out, *floats = static_cast<float*>(column.data);
  const auto convert = [&](auto* data) {
    op.kind == Kind::read ? read_as(data, rows, width, memory, strides[0])
                          : write_as(memory, strides, rows, width, data);
  };
  if (column.type == Column::integers) return convert(static_cast<i64*>(column.data));
  if (column.type == Column::bytes) return convert(static_cast<u8*>(column.data));
  if (strides[1] != 1)
    return engine_.kernels().transpose(memory, strides[1], width, rows, floats, width);
  for (i64 i = 0; i < rows; ++i) {
    float *inside = memory + i * strides[0], *outside = floats + i * width;
    op.kind == Kind::read ? std::copy_n(outside, width, inside)
                          : std::copy_n(inside, width, outside);
  }
}

}  // namespace runner
