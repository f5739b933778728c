// The assertions of the C++ checks.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>

inline void check(bool condition, const char* claim) {
  if (condition) return;
  std::printf("FAILED: %s\n", claim);
  std::exit(1);
}

inline void check_near(double actual, double expected, const char* claim, double tolerance = 2e-5) {
  check(std::abs(actual - expected) <= tolerance * (1 + std::abs(expected)), claim);
}
