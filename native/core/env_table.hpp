// Turns an env's struct into a C table of functions over tiles of envs. Everything else sees only
// the table, so the kernels are compiled once and not once an env.
#pragma once

#include <new>
#include <type_traits>

#include "core/prelude.hpp"

namespace runner {

constexpr u32 kEnvTableVersion = 1;

// Each env's row of totals: these sums over its finished episodes, then its own statistics.
enum Total { kEpisodes, kReturn, kLength, kFirstStatistic };

struct Parameter {
  const char* name;
  bool integer;
  double initial, low, high;
};

struct EnvTile {
  const void* params;
  void* states;
  double* totals;  // [env, totals_stride]
  i64 totals_stride;
  u64 seed;
  u32 first_index;  // of the tile's first env among all of the run's envs
  i64 count;
};

struct StepResults {
  float* rewards;
  bool* terminated;
  bool* truncated;
  void* final_observations;  // [env, feature]; a row is written only where its episode ended
};

// Observations are [env, feature] of float or u8, and actions [env, part] of i64 or float, as the
// Spec says.
struct EnvTable {
  u32 version;
  i64 params_bytes, state_bytes;
  // These two return a count, and fill `out` unless it is null.
  int (*parameters)(Parameter* out);
  int (*statistics)(const char** out);
  Spec (*configure)(void* params, const double* values);
  // What the env lacks for this Spec, or null.
  const char* (*lack)(const Spec*);
  void (*reset)(const EnvTile*);
  // An env whose episode ends is reset in the same step.
  void (*step)(const EnvTile*, const void* actions, const StepResults*);
  void (*observe)(const EnvTile*, void* observations);
  void (*mask)(const EnvTile*, bool* legal);
  void (*draw)(const EnvTile*, u8* pictures);
};

template <class Env>
class TableOf {
  using Params = typename Env::Params;

  struct State {
    Env env;
    u64 draws;
    double episode_return;
    int episode_length;
  };
  static_assert(std::is_trivially_copyable_v<Env> && std::is_trivially_copyable_v<Params>,
                "an env and its parameters must be plain bytes");

  template <class Action>
  static constexpr bool kTakes = requires(Env env, Params params, Action action, Random random) {
    env.step(params, action, random);
  };
  template <class Value>
  static constexpr bool kShows =
      requires(Env env, Params params, Value* out) { env.observe(params, out); };
  static constexpr bool kMasks =
      requires(Env env, Params params, bool* legal) { env.mask(params, legal); };

  static const char* lack(const Spec* spec) {
    if (spec->observation_bytes ? !kShows<u8> : !kShows<float>) {
      return "an observe() that writes its kind of observation";
    }
    const bool discrete = kTakes<const int*> || (kTakes<int> && spec->parts() == 1);
    if (spec->controls ? !kTakes<const float*> : !discrete) {
      return "a step() that takes its kind of action";
    }
    return spec->masked && !kMasks ? "a mask()" : nullptr;
  }

  // Env `i`'s row of `actions`.
  static Outcome act(Env& env, const Params& params, const Spec& spec, const void* actions, i64 i,
                     Random& random) {
    if constexpr (kTakes<const float*>) {
      const float* controls = static_cast<const float*>(actions);
      if (spec.controls) return env.step(params, controls + i * spec.controls, random);
    }
    const i64* chosen = static_cast<const i64*>(actions);
    if constexpr (kTakes<const int*>) {
      const int count = spec.parts();
      int parts[kMostParts] = {};
      for (int part = 0; part < count; ++part) parts[part] = int(chosen[i * count + part]);
      return env.step(params, static_cast<const int*>(parts), random);
    } else if constexpr (kTakes<int>) {
      return env.step(params, int(chosen[i]), random);
    } else {
      return {};
    }
  }

  // Into row `i` of `rows`.
  static void show(const Env& env, const Params& params, const Spec& spec, void* rows, i64 i) {
    const i64 at = i * spec.observation_size();
    if constexpr (kShows<u8>) {
      if (spec.observation_bytes) return env.observe(params, static_cast<u8*>(rows) + at);
    }
    if constexpr (kShows<float>) env.observe(params, static_cast<float*>(rows) + at);
  }

  template <class Report>
  static void report_statistics(const Env& env, Report report) {
    if constexpr (requires { env.statistics(report); }) env.statistics(report);
  }

  static int parameters(Parameter* out) {
    int count = 0;
    Params{}.fields([&]<class T>(const char* name, T& value, double low, double high) {
      if (out) out[count] = {name, std::is_integral_v<T>, double(value), low, high};
      ++count;
    });
    return count;
  }

  static int statistics(const char** out) {
    int count = 0;
    report_statistics(Env{}, [&](const char* name, double) {
      if (out) out[count] = name;
      ++count;
    });
    return count;
  }

  static Spec configure(void* bytes, const double* values) {
    Params& params = *new (bytes) Params{};
    params.fields([&]<class T>(const char*, T& value, double, double) { value = T(*values++); });
    return Env::spec(params);
  }

  template <class Visit>
  static void each(const EnvTile* shared, Visit visit) {
    // Copies, so that the compiler need not reload them after each store.
    const EnvTile tile = *shared;
    const Params params = *static_cast<const Params*>(tile.params);
    const Spec spec = Env::spec(params);
    for (i64 i = 0; i < tile.count; ++i) {
      State& state = static_cast<State*>(tile.states)[i];
      Random random(tile.seed, tile.first_index + u32(i), state.draws);
      visit(i, state, params, spec, random);
    }
  }

  static void begin_episode(State& state, const Params& params, Random& random) {
    state.episode_return = 0;
    state.episode_length = 0;
    state.env.reset(params, random);
  }

  static void reset(const EnvTile* tile) {
    each(tile, [](i64, State& state, const Params& params, const Spec&, Random& random) {
      new (&state) State{};
      begin_episode(state, params, random);
    });
  }

  static void step(const EnvTile* tile, const void* actions, const StepResults* results) {
    each(tile, [=, out = *results](i64 i, State& state, const Params& params, const Spec& spec,
                                   Random& random) {
      const Outcome outcome = act(state.env, params, spec, actions, i, random);
      state.episode_return += outcome.reward;
      const bool truncated = ++state.episode_length >= spec.max_steps && !outcome.terminated;
      out.rewards[i] = outcome.reward;
      out.terminated[i] = outcome.terminated;
      out.truncated[i] = truncated;
      if (!outcome.terminated && !truncated) return;

      show(state.env, params, spec, out.final_observations, i);
      double* totals = tile->totals + i * tile->totals_stride;
      totals[kEpisodes] += 1;
      totals[kReturn] += state.episode_return;
      totals[kLength] += state.episode_length;
      totals += kFirstStatistic;
      report_statistics(state.env, [&](const char*, double value) { *totals++ += value; });
      begin_episode(state, params, random);
    });
  }

  static void observe(const EnvTile* tile, void* observations) {
    each(tile, [=](i64 i, State& state, const Params& params, const Spec& spec, Random&) {
      show(state.env, params, spec, observations, i);
    });
  }

  static void mask(const EnvTile* tile, bool* legal) {
    if constexpr (kMasks) {
      each(tile, [=](i64 i, State& state, const Params& params, const Spec& spec, Random&) {
        state.env.mask(params, legal + i * spec.all_choices());
      });
    }
  }

  static void draw(const EnvTile* tile, u8* pictures) {
    each(tile, [=](i64 i, State& state, const Params& params, const Spec& spec, Random&) {
      Canvas canvas{pictures + i * 3 * spec.picture_width * spec.picture_height, spec.picture_width,
                    spec.picture_height};
      state.env.draw(params, canvas);
    });
  }

 public:
  static constexpr EnvTable table{kEnvTableVersion,
                                  sizeof(Params),
                                  sizeof(State),
                                  parameters,
                                  statistics,
                                  configure,
                                  lack,
                                  reset,
                                  step,
                                  observe,
                                  mask,
                                  draw};
};

}  // namespace runner
