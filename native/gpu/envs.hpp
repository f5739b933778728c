// Runs any C++ env on a GPU. Each thread steps one world, through the env's own table.
// The env's header is included first. runner/backends/gpu/envs.py launches these.
#include "core/env_table.hpp"
#include "gpu/kernel.hpp"

namespace runner::gpu {

using Table = TableOf<::Env>;
using EnvParams = ::Env::Params;
static_assert(Table::kStateBytes == STATE_BYTES && sizeof(EnvParams) == PARAMS_BYTES,
              "the env's bytes are laid out otherwise than on the CPU");

static RUNNER_FN i64 row_bytes(const Spec& spec) {
  return spec.observation_size() * (spec.observation_bytes ? 1 : 4);
}

// Writes the observations and masks of the world whose first row is `row`.
static RUNNER_FN void write_observations(const Spec& spec, const EnvTile& tile, i64 row,
                                         void* observations, bool* masks, bool* stuck) {
  Table::observe(&tile, static_cast<u8*>(observations) + row * row_bytes(spec));
  if (!spec.masked) return;
  bool* legal = masks + row * spec.all_choices();
  for (i64 i = 0; i < spec.agents * spec.all_choices(); ++i) legal[i] = false;
  Table::mask(&tile, legal);
  for (int i = 0, parts = spec.parts(); i < spec.agents * parts; ++i) {
    bool any = false;
    for (int choice = 0; choice < spec.choices[i % parts]; ++choice) any |= *legal++;
    if (!any) *stuck = true;
  }
}

RUNNER_KERNEL observe_envs(i64 threads, const void* params, void* states, void* observations,
                           bool* masks, bool* stuck) {
  const i64 world = thread_index();
  if (world >= threads) return;
  const Spec spec = ::Env::spec(*static_cast<const EnvParams*>(params));
  const EnvTile tile{params,     static_cast<u8*>(states) + world * STATE_BYTES, nullptr, 0, 0, 0,
                     spec.agents};
  write_observations(spec, tile, world * spec.agents, observations, masks, stuck);
}

// `actions` come from the policy. `given` is scratch memory for them, within the env's bounds.
RUNNER_KERNEL step_envs(i64 threads, const void* params, void* states, void* totals,
                        i64 totals_stride, u64 seed, u32 first_index, bool first_episodes_only,
                        const void* actions, void* given, float* rewards, bool* terminated,
                        bool* truncated, void* final_observations, void* observations, bool* masks,
                        bool* stuck) {
  const i64 world = thread_index();
  if (world >= threads) return;
  const Spec spec = ::Env::spec(*static_cast<const EnvParams*>(params));
  const i64 row = world * spec.agents, parts = spec.parts();
  for (i64 i = row * parts; i < (row + spec.agents) * parts; ++i) {
    if (spec.controls) {
      static_cast<float*>(given)[i] = for_env(spec, static_cast<const float*>(actions)[i]);
    } else {
      static_cast<u64*>(given)[i] =
          smaller(static_cast<const u64*>(actions)[i], u64(spec.choices[i % parts] - 1));
    }
  }
  const EnvTile tile{params,
                     static_cast<u8*>(states) + world * STATE_BYTES,
                     static_cast<double*>(totals) + world * totals_stride,
                     totals_stride,
                     seed,
                     first_index + u32(row),
                     spec.agents,
                     nullptr,
                     first_episodes_only};
  const StepResults results{rewards + row, terminated + row, truncated + row,
                            static_cast<u8*>(final_observations) + row * row_bytes(spec)};
  Table::step(&tile, static_cast<u8*>(given) + row * parts * (spec.controls ? 4 : 8), &results);
  write_observations(spec, tile, row, observations, masks, stuck);
}

}  // namespace runner::gpu
