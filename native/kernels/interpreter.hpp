// A plan with its arrays and its memory. kernels/batch.hpp runs it on minibatches, and
// kernels/actor.hpp on envs.
#pragma once

#include <optional>

#include "kernels/engine.hpp"
#include "kernels/plan.hpp"

namespace runner {

// The recorded code has checked its data, as torch.distributions does, and the check has failed.
struct CheckError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// [row, width]. Flags are passed as bytes.
using ColumnArray = std::optional<AnyArray<float, i64, u8>>;

class Interpreter {
 public:
  // The arrays are the plan's columns, in their order. Those that the plan reads or writes whole
  // must be there.
  Interpreter(Engine, std::shared_ptr<Plan>, std::vector<ColumnArray>);

  const Engine& engine() const { return engine_; }
  const Plan& plan() const { return *plan_; }
  const std::vector<Column>& columns() const { return columns_; }
  float* uniform() const { return uniform_.data(); }

  // Up to 16 rows for each of the plan's groups, in the slots of a thread.
  Tile tile(i64 rows, int thread) const;
  // From within a task of the pool.
  void run(const Plan::List&, Tile&) const;
  // From outside the pool.
  void run_uniform(const Plan::List&, const NoiseKey& = {}) const;

 private:
  void run_uniform(const Instruction&, Tile&) const;
  void gather(const Instruction&) const;
  void transfer(const Instruction&) const;

  Engine engine_;
  std::shared_ptr<Plan> plan_;
  std::vector<ColumnArray> arrays_;
  std::vector<Column> columns_;
  i64 group_floats_;
  Buffer<float> uniform_;
  std::vector<Buffer<float>> slots_;  // by thread
};

}  // namespace runner
