#include "kernels/engine.hpp"

namespace runner {

namespace baseline {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace avx512 {
extern const Kernels kernels;
}

namespace {

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable;
#ifdef RUNNER_HAS_X86_KERNELS
  // These also ask whether the operating system saves the wide registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    usable.push_back(&avx512::kernels);
  }
  if (has_avx2) usable.push_back(&avx2::kernels);
#endif
  usable.push_back(&baseline::kernels);
  return usable;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* kernels : usable_kernels()) names.push_back(kernels->name);
  return names;
}

Engine::Engine(const std::string& instruction_set, std::shared_ptr<Pool> pool)
    : pool_(std::move(pool)) {
  for (const Kernels* kernels : usable_kernels()) {
    if (instruction_set == kernels->name) kernels_ = kernels;
  }
  require(kernels_, "this CPU cannot run the instruction set " + instruction_set);
}

double Engine::burn(i64 rounds) const {
  std::vector<double> done(size_t(pool_->threads()));
  pool_->run(pool_->threads(), [&](i64 task, int) { done[task] = kernels_->burn(rounds); });
  return done[0] * pool_->threads();
}

}  // namespace runner
