// Chooses the SIMD kernels for this CPU at run time.
#pragma once

#include <algorithm>

#include "core/array.hpp"
#include "core/pool.hpp"
#include "kernels/kernel_table.hpp"

namespace runner {

// The instruction sets that this CPU can run, the widest first.
std::vector<std::string> instruction_sets();

// What a kernel runs on: one instruction set's table of kernels, and a thread pool.
class Engine {
 public:
  Engine(const std::string& instruction_set, std::shared_ptr<Pool> pool);

  const Kernels& kernels() const { return *kernels_; }
  Pool& pool() const { return *pool_; }

  // For measuring peak FLOP/s: runs only multiply-adds on every thread, and returns the FLOPs.
  double burn(i64 rounds) const;

 private:
  const Kernels* kernels_ = nullptr;
  std::shared_ptr<Pool> pool_;
};

}  // namespace runner
