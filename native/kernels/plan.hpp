// A plan is the program that runner/engine/ compiles from recorded torch code. The constructor
// checks it once, so that no instruction can reach outside its memory, whatever the data.
#pragma once

#include "core/array.hpp"
#include "kernels/instruction.hpp"

namespace runner {

// An instruction as the caller writes it. The names are those of Kind and Function.
struct Operation {
  std::string kind, function;
  i32 out, count, depth, number, flags;
  std::vector<Array<const i32>> tables;
};

using Operations = std::vector<Operation>;

// In a sweep, a tile runs `start` once, and then `body` for each time step of its sequences.
template <class List>
struct SweepOf {
  List start, body;
  bool backward;  // in time
};

// One pass over all the rows. Their totals go to the uniform memory from `first_sum` on: `sums`
// floats that are added up, and then `maxima`. `after` then runs on the uniform memory.
template <class List>
struct PassOf {
  std::vector<SweepOf<List>> sweeps;
  i64 first_sum, sums, maxima;
  List after;
};

// What an instruction does with a column, and to how many floats of it.
struct ColumnUse {
  enum Role { none, loaded, loaded_at_start, stored, read, written } role = none;
  i64 width = 0;  // of a row, or of all that is read or written
};

class Plan {
 public:
  using List = std::vector<Instruction>;
  using Sweep = SweepOf<List>;
  using Pass = PassOf<List>;

  // Sizes are in floats, and `slots` and `kept` are those of one group. The uniform memory starts
  // with `constants`. `checks` has the message of each.
  Plan(i64 slots, i64 kept, i64 uniform, i64 groups, const Array<const float>& constants,
       const Operations& before, const std::vector<PassOf<Operations>>& passes,
       std::vector<std::string> checks);
  Plan(const Plan&) = delete;

  const i64 slots, kept, uniform, groups;
  const std::vector<float> constants;
  const std::vector<std::string> checks;

  const List& before() const { return before_; }
  const std::vector<Pass>& passes() const { return passes_; }
  const std::vector<ColumnUse>& columns() const { return columns_; }
  // If this is above 0, a tile holds whole sequences of this length, and sweeps take one step.
  i64 scanned_steps() const { return scanned_steps_; }

 private:
  enum class Place { uniform, start, body };

  List checked(const Operations&, Place, i64 sums = 0);
  void check(const Instruction&, Place, i64 sums);
  void use(i32 column, ColumnUse);

  std::vector<i32> tables_;  // all of them, in the order of their use
  i64 scanned_steps_ = 0;
  List before_;
  std::vector<Pass> passes_;
  std::vector<ColumnUse> columns_;
};

}  // namespace runner
