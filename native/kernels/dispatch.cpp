#include "kernels/dispatch.hpp"

#include "core/target.hpp"

#if defined(RUNNER_X86) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(RUNNER_X86)
#include <cpuid.h>
#endif

namespace runner {

// One for each call of add_instruction_set in CMakeLists.txt.
extern const Kernels kernels_baseline, kernels_avx2, kernels_avx512, kernels_neon;

namespace {

#ifdef RUNNER_X86
struct CpuId {
  u32 eax = 0, ebx = 0, ecx = 0, edx = 0;
};

CpuId cpu_id(int leaf) {
  CpuId id;
#ifdef _MSC_VER
  int words[4];
  __cpuidex(words, leaf, 0);
  id = {u32(words[0]), u32(words[1]), u32(words[2]), u32(words[3])};
#else
  __cpuid_count(leaf, 0, id.eax, id.ebx, id.ecx, id.edx);
#endif
  return id;
}

// The registers that the operating system saves: the CPU may have more.
u32 saved_registers() {
#if defined(_MSC_VER) && !defined(__clang__)
  return u32(_xgetbv(0));
#else
  u32 low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

bool has(u32 word, u32 bits) { return (word & bits) == bits; }

std::vector<const Kernels*> usable_kernels() {
  constexpr u32 kFmaXsaveAvx = 1u << 12 | 1u << 27 | 1u << 28, kAvx2 = 1u << 5;
  constexpr u32 kAvx512FDqCdBwVl = 1u << 16 | 1u << 17 | 1u << 28 | 1u << 30 | 1u << 31;
  constexpr u32 kYmm = 0x06, kZmm = 0xE6;
  std::vector<const Kernels*> usable;
  if (cpu_id(0).eax >= 7 && has(cpu_id(1).ecx, kFmaXsaveAvx)) {
    const u32 features = cpu_id(7).ebx, saved = saved_registers();
    if (has(features, kAvx2 | kAvx512FDqCdBwVl) && has(saved, kZmm))
      usable.push_back(&kernels_avx512);
    if (has(features, kAvx2) && has(saved, kYmm)) usable.push_back(&kernels_avx2);
  }
  usable.push_back(&kernels_baseline);
  return usable;
}
#else
std::vector<const Kernels*> usable_kernels() { return {&kernels_neon}; }
#endif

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
