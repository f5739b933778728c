// A user's env as a library. runner/envs/headers.py has the compiler include their header first.
#include "core/env_table.hpp"

#ifdef _WIN32
#define RUNNER_EXPORT __declspec(dllexport)
#else
#define RUNNER_EXPORT __attribute__((visibility("default")))
#endif

using UsersEnv = ::Env;  // the header must end with: using Env = YourStruct;
extern "C" RUNNER_EXPORT const runner::EnvTable runner_env_table = runner::TableOf<UsersEnv>::table;
