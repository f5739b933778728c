// What a kernel runs on: one instruction set's table, and threads.
#pragma once

#include <algorithm>

#include "core/array.hpp"
#include "core/pool.hpp"
#include "kernels/table.hpp"

namespace runner {

// Those that this CPU can run, the widest first.
std::vector<std::string> instruction_sets();

class Engine {
 public:
  Engine(const std::string& instruction_set, std::shared_ptr<Pool> pool);

  const Kernels& kernels() const { return *kernels_; }
  Pool& pool() const { return *pool_; }

  // Runs pure multiply-adds on every thread, and returns the count of operations.
  double burn(i64 rounds) const;

 private:
  const Kernels* kernels_ = nullptr;
  std::shared_ptr<Pool> pool_;
};

}  // namespace runner
