#pragma once

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif

namespace runner {

// Starts to bring a cache line in, and does not wait for it.
static inline void prefetch([[maybe_unused]] const void* at) {
#if defined(__GNUC__) || defined(__clang__)
  __builtin_prefetch(at);
  __asm__ volatile("");  // or GCC drops a function that only prefetches, as having no effect
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(at), _MM_HINT_T0);
#endif
}

}  // namespace runner
