// The CPU family that this file is being compiled for, and its intrinsics.
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#define RUNNER_X86
#include <immintrin.h>
#elif defined(__aarch64__) || defined(_M_ARM64)
#define RUNNER_ARM
#include <arm_neon.h>
#else
#error "runner's kernels are written for x86-64 and arm64"
#endif
