// Kernels that are bound to their arrays, and so can run one after the other without Python.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

#include "core/array.hpp"

namespace runner {

class Step {
 public:
  virtual ~Step() = default;
  virtual void run() = 0;
};

inline std::shared_ptr<Step> step_of(std::function<void()> function) {
  struct Call final : Step {
    explicit Call(std::function<void()> given) : call(std::move(given)) {}
    void run() override { call(); }
    std::function<void()> call;
  };
  return std::make_shared<Call>(std::move(function));
}

class Program {
 public:
  explicit Program(std::vector<std::shared_ptr<Step>> steps) : steps_(std::move(steps)) {
    require(std::ranges::count(steps_, nullptr) == 0, "a step is missing");
  }

  // Returns the seconds that each step took.
  std::vector<double> run(i64 repeats) {
    using Clock = std::chrono::steady_clock;
    std::vector<double> seconds(steps_.size());
    for (Clock::time_point now = Clock::now(); repeats > 0; --repeats) {
      for (size_t i = 0; i < steps_.size(); ++i) {
        steps_[i]->run();
        const Clock::time_point before = now;
        now = Clock::now();
        seconds[i] += std::chrono::duration<double>(now - before).count();
      }
    }
    return seconds;
  }

 private:
  std::vector<std::shared_ptr<Step>> steps_;
};

}  // namespace runner
