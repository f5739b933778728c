// Counter-based random numbers: a draw is a pure function of (seed, purpose, index, step), so no
// result depends on which thread made it, or when.
#pragma once

#include "core/base.hpp"

namespace runner {

// runner/devices/philox.py has the purposes from 4.
enum class Purpose : u32 { env = 0, action = 1, shuffle = 2, priority = 3 };

struct RandomBlock {
  u32 word[4];
};

// Philox4x32-10 (Salmon et al., 2011).
static RUNNER_FN RandomBlock philox(u64 key, u32 c0, u32 c1, u32 c2, u32 c3) {
  u32 k0 = u32(key), k1 = u32(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const u64 a = u64(0xD2511F53u) * c0, b = u64(0xCD9E8D57u) * c2;
    c0 = u32(b >> 32) ^ c1 ^ k0;
    c1 = u32(b);
    c2 = u32(a >> 32) ^ c3 ^ k1;
    c3 = u32(a);
    k0 += 0x9E3779B9u;
    k1 += 0xBB67AE85u;
  }
  return {{c0, c1, c2, c3}};
}

static RUNNER_FN RandomBlock random_block(u64 seed, Purpose purpose, u32 index, u64 step) {
  return philox(seed, u32(step), u32(step >> 32), index, u32(purpose));
}

// The random bits that sample an env's action at a step. Four parts of an action share a block.
static RUNNER_FN RandomBlock action_block(u64 seed, u32 index, u64 step, u32 block) {
  return random_block(seed, Purpose(u32(Purpose::action) | block << 8), index, step);
}

// In [0, 1): 24 bits, so that the conversion is exact.
static RUNNER_FN float unit_float(u32 bits) { return float(int(bits >> 8)) * (1.0f / 16777216.0f); }

// Random numbers for a key [seed, purpose, draws so far], as in runner/devices/philox.py.
class Stream {
 public:
  RUNNER_FN explicit Stream(const i64* key)
      : seed_(u64(key[0])), purpose_(u64(key[1])), draws_(u64(key[2])) {}

  RUNNER_FN RandomBlock at(u32 place) const {
    return random_block(seed_, Purpose(u32(purpose_)), place, draws_);
  }
  RUNNER_FN void write_next(i64* key) const {
    key[0] = i64(seed_), key[1] = i64(purpose_), key[2] = i64(draws_ + 1);
  }

 private:
  u64 seed_, purpose_, draws_;
};

// One env's stream. Its only state is the count of draws, which is stored with the env.
class Random {
 public:
  RUNNER_FN Random(u64 seed, u32 index, u64& draws) : seed_(seed), index_(index), draws_(draws) {}

  RUNNER_FN u32 bits() { return random_block(seed_, Purpose::env, index_, draws_++).word[0]; }
  RUNNER_FN int below(int count) { return int((u64(bits()) * u64(count)) >> 32); }
  RUNNER_FN float between(float low, float high) { return low + (high - low) * unit_float(bits()); }

 private:
  u64 seed_;
  u32 index_;
  u64& draws_;
};

}  // namespace runner
