#include "kernels/plan.hpp"

#include <algorithm>
#include <initializer_list>

namespace runner {
namespace {

constexpr const char* kKinds[] = {"map",     "reduce", "total",   "product", "outer", "scatter",
                                  "scan",    "noise",  "require", "load",    "store", "save",
                                  "restore", "gather", "read",    "write"};
#define RUNNER_NAME(name, operands) #name,
constexpr const char* kFunctions[] = {RUNNER_FUNCTIONS(RUNNER_NAME)};
#define RUNNER_OPERANDS(name, operands) operands,
constexpr int kOperands[] = {RUNNER_FUNCTIONS(RUNNER_OPERANDS)};

constexpr i64 kMostFloats = i64(1) << 28;  // so that an offset into any group of a tile is an i32
constexpr i64 kMostColumns = 1 << 16;

template <size_t kCount>
int number_of(const std::string& name, const char* const (&names)[kCount]) {
  const auto found = std::find(names, names + kCount, name);
  if (found == names + kCount) throw std::invalid_argument("no instruction is named " + name);
  return int(found - names);
}

// Whether `extent` floats from any sum of one offset of each table lie within `size`.
bool fits(std::initializer_list<Table> tables, i64 extent, i64 size) {
  i64 least = 0, most = 0;
  for (const Table& table : tables) {
    if (!table.size) return false;
    const auto [low, high] = std::minmax_element(table.at, table.at + table.size);
    least += *low, most += *high;
  }
  return least >= 0 && most + extent <= size;
}

// Whether each `run` offsets have the stride that the table starts with.
bool has_runs(const Table& table, i64 run) {
  if (run < 1 || table.size % run) return false;
  for (i64 i = 1; i < table.size; ++i) {
    if (i % run && i64(table.at[i]) - table.at[i - 1] != i64(table.at[1]) - table.at[0])
      return false;
  }
  return true;
}

bool is_contiguous(const Instruction& op) {
  bool contiguous = op.count % kContiguousSlots == 0;
  for (int i = 0; contiguous && i < kOperands[int(op.function)]; ++i) {
    const Table& table = op.tables[i];
    contiguous = has_runs(table, op.count) &&
                 table.at[1] - table.at[0] == (op.flags >> i & 1 ? 0 : kLineFloats);
  }
  return contiguous;
}

// Sets `by_group` where several elementwise instructions follow each other, and are mostly wide.
void mark_wide_stretches(Plan::List& list) {
  constexpr i64 kWide = 24;  // slots
  const auto is_elementwise = [](const Instruction& op) { return op.kind <= Kind::reduce; };
  for (auto first = list.begin(); first != list.end();) {
    const auto end = std::find_if_not(first, list.end(), is_elementwise);
    i64 slots = 0;
    for (auto op = first; op != end; ++op) slots += op->tables[0].size;
    if (end - first > 1 && slots >= kWide * (end - first)) first->by_group = i32(end - first);
    first = std::find_if(end, list.end(), is_elementwise);
  }
}

size_t table_sizes(const Operations& operations) {
  size_t size = 0;
  for (const Operation& operation : operations) {
    for (const auto& table : operation.tables) {
      require(table.shape.size() == 1, "a table must have one axis");
      size += size_t(table.shape[0]);
    }
  }
  return size;
}

}  // namespace

Plan::Plan(i64 slot_floats, i64 kept_floats, i64 uniform_floats, i64 most_groups,
           const Array<const float>& initial, const Operations& before,
           const std::vector<PassOf<Operations>>& passes, std::vector<std::string> messages)
    : slots(slot_floats),
      kept(kept_floats),
      uniform(uniform_floats),
      groups(most_groups),
      constants(initial.data, initial.data + initial.axis(0, 1, "constants")),
      checks(std::move(messages)) {
  for (i64 size : {slots, kept, uniform})
    require(size >= 0 && size <= kMostFloats, "a plan's memory is too large");
  require(slots > 0 && groups >= 1 && groups <= kMostGroups && std::ssize(constants) <= uniform,
          "a plan's sizes do not fit each other");
  size_t size = table_sizes(before);
  for (const auto& pass : passes) {
    size += table_sizes(pass.after);
    for (const auto& sweep : pass.sweeps)
      size += table_sizes(sweep.start) + table_sizes(sweep.body);
  }
  tables_.reserve(size);  // instructions point into it
  before_ = checked(before, Place::uniform);
  for (const auto& given : passes) {
    for (i64 floats : {given.first_sum, given.sums, given.maxima})
      require(floats >= 0 && floats <= uniform && floats % kLineFloats == 0,
              "sums must be whole lines");
    const i64 sums = given.sums + given.maxima;
    require(given.first_sum + sums <= uniform, "sums must lie in the uniform memory");
    Pass pass{{}, given.first_sum, given.sums, given.maxima, {}};
    for (const auto& sweep : given.sweeps) {
      pass.sweeps.push_back({checked(sweep.start, Place::start, sums),
                             checked(sweep.body, Place::body, sums), sweep.backward});
    }
    pass.after = checked(given.after, Place::uniform);
    passes_.push_back(std::move(pass));
  }
}

Plan::List Plan::checked(const Operations& operations, Place place, i64 sums) {
  List list;
  for (const Operation& given : operations) {
    require(given.tables.size() <= kMostTables, "an instruction has too many tables");
    Instruction op{Kind(number_of(given.kind, kKinds)),
                   Function(number_of(given.function, kFunctions)),
                   given.out,
                   given.count,
                   given.depth,
                   given.number,
                   given.flags,
                   {}};
    for (size_t i = 0; i < given.tables.size(); ++i) {
      const auto& table = given.tables[i];
      op.tables[i] = {tables_.data() + tables_.size(), table.shape[0]};
      tables_.insert(tables_.end(), table.data, table.data + table.shape[0]);
    }
    check(op, place, sums);
    op.contiguous = op.kind == Kind::map && is_contiguous(op);
    list.push_back(op);
  }
  if (place == Place::body) mark_wide_stretches(list);
  return list;
}

void Plan::check(const Instruction& op, Place place, i64 sums) {
  const auto& [a, b, c, d, e, f, g, h] = op.tables;
  const bool on_rows = place != Place::uniform, dot = op.function == Function::multiply;
  const bool reduces = dot || op.function == Function::add || op.function == Function::maximum;
  const i64 size = on_rows ? slots : uniform, count = op.count, terms = count * op.depth;
  const auto in_slots = [&](std::initializer_list<Table> t) { return fits(t, kLineFloats, size); };
  const auto in_uniform = [&](std::initializer_list<Table> t) { return fits(t, 1, uniform); };
  const auto operand = [&](const Table& t, i64 length) {
    return t.size == length && in_slots({t});
  };
  const auto writes = [&](i64 lines) { return lines <= (size - op.out) / kLineFloats; };
  const bool has_terms = reduces && operand(a, terms) && (!dot || operand(b, terms));

  bool valid = op.out >= 0 && count >= 0 && op.depth >= 0 && op.number >= 0 && op.flags >= 0;
  switch (op.kind) {
    case Kind::map: {
      const int operands = kOperands[int(op.function)];
      valid &= count > 0 && writes(count) &&
               op.flags < (1 << operands) - (op.function != Function::copy);
      for (int i = 0; i < operands; ++i) {
        const Table& table = op.tables[i];
        valid &=
            table.size == count && (op.flags >> i & 1 ? in_uniform({table}) : in_slots({table}));
      }
      break;
    }
    case Kind::reduce:
      valid &= has_terms && writes(count);
      break;
    case Kind::total:
      valid &= has_terms && op.out + round_up(count, kLineFloats) <= sums;
      break;
    case Kind::product:
      valid &= in_uniform({a, b}) && in_slots({c, d}) && in_slots({e, f}) && writes(count);
      valid &= b.size == c.size && a.size == e.size && d.size == f.size;
      valid &= has_runs(b, op.depth) && has_runs(c, op.depth);
      valid &= !g.size || (g.size == a.size && in_uniform({g}));
      valid &= !h.size || (h.size == a.size && in_slots({h, f}));
      break;
    case Kind::outer:
      valid &= in_slots({a, b}) && operand(c, b.size * count);
      valid &= d.size == a.size && fits({d}, op.out + round_up(count, kLineFloats), sums);
      break;
    case Kind::scatter:
      valid &= operand(a, terms) && operand(b, terms) && writes(count * op.number);
      valid &= op.number >= 1 && op.number <= 1 << 24;
      break;
    case Kind::scan:
      valid &= place == Place::body && operand(a, count) && operand(b, count) && writes(count);
      valid &= op.depth >= 1 && op.depth <= groups * kLineFloats;
      valid &= !scanned_steps_ || scanned_steps_ == op.depth;
      valid &= !c.size || (c.size == count && d.size == 1 && fits({c}, 1, d.at[0]));
      if (valid && c.size) use(op.number, {ColumnUse::loaded_at_start, d.at[0]});
      scanned_steps_ = op.depth;
      break;
    case Kind::noise:
      valid &= writes(count);
      break;
    case Kind::require:
      valid &= in_slots({a}) && op.number < std::ssize(checks);
      break;
    case Kind::load:
      valid &= on_rows && writes(count) && count > 0;
      valid &= !a.size || (a.size == 2 && fits({a}, count, uniform));
      valid &= !b.size || (b.size == 2 && in_uniform({b}));
      use(op.number,
          {place == Place::start ? ColumnUse::loaded_at_start : ColumnUse::loaded, count});
      break;
    case Kind::store:
      valid &= place == Place::body && in_slots({a});
      use(op.number, {ColumnUse::stored, a.size});
      break;
    case Kind::save:
    case Kind::restore:
      valid &= place == Place::body && writes(count) && op.number + count * kLineFloats <= kept;
      break;
    case Kind::gather:
      valid &= !on_rows && reduces && !dot && a.size == terms && in_uniform({a});
      valid &= op.out + count <= uniform;
      break;
    case Kind::read:
    case Kind::write:
      valid &= !on_rows && terms > 0 && a.size == 2 && a.at[0] >= 0 && a.at[1] >= 0;
      valid = valid && (a.at[1] == 1 || (op.kind == Kind::write && a.at[0] == 1)) &&
              op.out + (count - 1) * a.at[0] + i64(op.depth - 1) * a.at[1] < uniform;
      use(op.number, {op.kind == Kind::read ? ColumnUse::read : ColumnUse::written, terms});
      break;
  }
  if (valid) return;
  throw std::invalid_argument(std::string("a ") + kKinds[int(op.kind)] +
                              " instruction does not fit its plan");
}

void Plan::use(i32 column, ColumnUse wanted) {
  require(column >= 0 && column < kMostColumns, "a column's number is out of range");
  if (column >= std::ssize(columns_)) columns_.resize(size_t(column) + 1);
  ColumnUse& known = columns_[size_t(column)];
  require(
      known.role == ColumnUse::none || (known.role == wanted.role && known.width == wanted.width),
      "a column must have one use");
  known = wanted;
}

}  // namespace runner
