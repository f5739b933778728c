// Runs a plan's instructions on its arrays. Batch uses it for minibatches, and Actor for rollouts.
#pragma once

#include <optional>
#include <span>

#include "kernels/dispatch.hpp"
#include "kernels/plan.hpp"

namespace runner {

// A check in the recorded code has failed, such as torch.distributions' check of its arguments.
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

  // A tile in the given thread's slots. It holds up to 16 rows for each of the plan's groups.
  Tile tile(i64 rows, int thread) const;
  // Runs instructions on a tile. Call it from within a task of the pool.
  void run(std::span<const Instruction>, Tile&) const;
  // Runs instructions on the uniform memory. Call it from outside the pool.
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
