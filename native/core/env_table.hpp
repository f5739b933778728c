// Turns an env's struct into a C table of functions that each work on a tile of envs. Other code
// sees only the table, so the kernels need not be compiled again for each env.
#pragma once

#ifndef __CUDACC__  // NVRTC has placement new built in
#include <new>
#endif

#include "core/prelude.hpp"

namespace runner {

constexpr u32 kEnvTableVersion = 3;

// Each world's row of totals: these sums over its agents' finished episodes, then its statistics.
enum Total { kEpisodes, kReturn, kLength, kFirstStatistic };

struct Parameter {
  const char* name;
  bool integer;
  double initial, low, high;
};

// Some consecutive worlds. Each agent of a world has its own row, which the learner sees as an env.
struct EnvTile {
  const void* params;
  void* states;
  double* totals;  // [world, totals_stride]
  i64 totals_stride;
  u64 seed;
  u32 first_index;  // of the tile's first row among all of the run's
  i64 count;        // of rows
  // Under a curriculum, each world's copy of `params` as they were when its episode began.
  void* episode_params = nullptr;
  bool first_episodes_only = false;  // a world whose totals hold an episode adds no other
  bool resets = true;                // false leaves a world as its episode ended, for a picture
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
  bool has_mask;
  // These two return a count, and fill `out` unless it is null.
  int (*parameters)(Parameter* out);
  int (*statistics)(const char** out);
  Spec (*configure)(void* params, const double* values);
  // Describes a method that this Spec needs and the env lacks. Returns null if there is none.
  const char* (*missing_method)(const Spec*);
  void (*reset)(const EnvTile*);
  // An env whose episode ends is reset in the same step.
  void (*step)(const EnvTile*, const void* actions, const StepResults*);
  void (*observe)(const EnvTile*, void* observations);
  void (*mask)(const EnvTile*, bool* legal);
  void (*draw)(const EnvTile*, u8* pictures);
  void (*to_move)(const EnvTile*, i64* agents);  // [world]
};

template <class T>
constexpr bool kIsInteger = double(T(0.5)) != 0.5;

// A bound of 1e18 or more stands for infinity.
static RUNNER_FN bool is_bounded(const Spec& spec) {
  return larger(-spec.control_low, spec.control_high) < 1e18;
}

// Maps an action from [-1, 1] to the env's bounds, as Python's Actions.for_env does. NaN becomes
// the lower bound. This is the GPU's form of ActionPart.
static RUNNER_FN float for_env(const Spec& spec, float action) {
  const float low = spec.control_low, high = spec.control_high, radius = (high - low) / 2;
  if (is_bounded(spec)) action = low + radius + radius * action;
  return action >= low ? smaller(action, high) : low;
}

template <class Env>
class TableOf {
  using Params = typename Env::Params;

  struct State {
    Env env;
    u64 draws;
    double episode_return;
    int episode_length;
  };
  static_assert(alignof(State) <= 64 && alignof(Params) <= 64,
                "an env may be aligned to 64 at most");
  static_assert(__is_trivially_copyable(Env) && __is_trivially_copyable(Params),
                "an env and its parameters must be plain bytes");

  template <class Action>
  static constexpr bool kTakes = requires(Env env, Params params, Action action, Random random) {
    env.step(params, action, random);
  };
  template <class Actions>
  static constexpr bool kTakesJoint =
      requires(Env env, Params params, Actions actions, float* rewards, Random random) {
        env.step(params, actions, rewards, random);
      };
  // In a world with several agents, observe() and mask() also take the agent's index.
  static constexpr bool kJoint = kTakesJoint<Choices> || kTakesJoint<Controls>;
  template <class Value>
  static constexpr bool kObserves = kJoint ? requires(Env env, Params params, Value* out) {
    env.observe(params, 0, out);
  } : requires(Env env, Params params, Value* out) { env.observe(params, out); };
  static constexpr bool kMasks = kJoint ? requires(Env env, Params params, bool* legal) {
    env.mask(params, 0, legal);
  } : requires(Env env, Params params, bool* legal) { env.mask(params, legal); };
  static constexpr bool kTakesTurns =
      kJoint && requires(Env env, Params params) { int(env.to_move(params)); };

  static const char* missing_method(const Spec* spec) {
    if (spec->observation_bytes ? !kObserves<u8> : !kObserves<float>) {
      return "an observe() that writes its kind of observation";
    }
    const bool discrete =
        kJoint ? kTakesJoint<Choices> : kTakes<const int*> || (kTakes<int> && spec->parts() == 1);
    const bool continuous = kJoint ? kTakesJoint<Controls> : kTakes<const float*>;
    if (spec->controls ? !continuous : !discrete) return "a step() that takes its kind of action";
    if (spec->agents > 1 && !kJoint) return "a step() that takes the actions of all agents";
    if (spec->turn_based && !kTakesTurns) return "a to_move(), and a step() for several agents";
    return spec->masked && !kMasks ? "a mask()" : nullptr;
  }

  // For a single-agent env this is a constant, so the compiler removes the loops over agents.
  static int agents_of(const Spec& spec) { return kJoint ? spec.agents : 1; }

  static int agent_to_move(Env& env, const Params& params) {
    if constexpr (kTakesTurns) return int(env.to_move(params));
    return 0;
  }

  // Steps the world whose rows start at `i`. Returns whether it terminated.
  static bool act(Env& env, const Params& params, const Spec& spec, const void* actions, i64 i,
                  float* rewards, Random& random) {
    const int count = spec.parts();
    const float* controls = static_cast<const float*>(actions) + (spec.controls ? i * count : 0);
    const i64* chosen = static_cast<const i64*>(actions) + (spec.controls ? 0 : i * count);
    Outcome outcome{};
    if constexpr (kJoint) {
      for (int agent = 0; agent < spec.agents; ++agent) rewards[agent] = 0;
      if constexpr (kTakesJoint<Controls>) {
        if (spec.controls) return env.step(params, Controls{controls, count}, rewards, random);
      }
      if constexpr (kTakesJoint<Choices>) {
        return env.step(params, Choices{chosen, count}, rewards, random);
      }
    } else if (spec.controls) {
      if constexpr (kTakes<const float*>) outcome = env.step(params, controls, random);
    } else if constexpr (kTakes<const int*>) {
      int parts[kMostParts] = {};
      for (int part = 0; part < count; ++part) parts[part] = int(chosen[part]);
      outcome = env.step(params, static_cast<const int*>(parts), random);
    } else if constexpr (kTakes<int>) {
      outcome = env.step(params, int(*chosen), random);
    }
    *rewards = outcome.reward;
    return outcome.terminated;
  }

  template <class Value>
  static void write_observations_as(const Env& env, const Params& params, const Spec& spec,
                                    void* rows, i64 i) {
    const i64 size = spec.observation_size();
    [[maybe_unused]] Value* out = static_cast<Value*>(rows) + i * size;
    if constexpr (kObserves<Value> && kJoint) {
      for (int agent = 0; agent < spec.agents; ++agent)
        env.observe(params, agent, out + agent * size);
    } else if constexpr (kObserves<Value>) {
      env.observe(params, out);
    }
  }

  static void write_observations(const Env& env, const Params& params, const Spec& spec, void* rows,
                                 i64 i) {
    spec.observation_bytes ? write_observations_as<u8>(env, params, spec, rows, i)
                           : write_observations_as<float>(env, params, spec, rows, i);
  }

  template <class Report>
  static void report_statistics(Env& env, Report report) {
    if constexpr (requires { env.statistics(report); }) env.statistics(report);
  }

  static int parameters(Parameter* out) {
    int count = 0;
    Params{}.fields([&]<class T>(const char* name, T& value, double low, double high) {
      if (out) out[count] = {name, kIsInteger<T>, double(value), low, high};
      ++count;
    });
    return count;
  }

  static int statistics(const char** out) {
    int count = 0;
    State blank{};
    report_statistics(blank.env, [&](const char* name, double) {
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
    const Params* own = static_cast<const Params*>(tile.episode_params);
    State* next = static_cast<State*>(tile.states);
    for (i64 i = 0; i < tile.count;) {
      const Params params = own ? *own++ : *static_cast<const Params*>(tile.params);
      const Spec spec = Env::spec(params);
      for (const i64 end = own ? i + 1 : tile.count; i < end; i += agents_of(spec)) {
        State& state = *next++;
        Random random(tile.seed, tile.first_index + u32(i), state.draws);
        visit(i, state, params, spec, random);
      }
    }
  }

  static void begin_episode(const EnvTile* tile, i64 world, State& state, Random& random) {
    const Params params = *static_cast<const Params*>(tile->params);
    if (Params* own = static_cast<Params*>(tile->episode_params)) new (own + world) Params(params);
    state.episode_return = 0;
    state.episode_length = 0;
    state.env.reset(params, random);
  }

 public:
  static constexpr i64 kStateBytes = sizeof(State);

  static void reset(const EnvTile* tile) {
    each(tile, [=](i64 i, State& state, const Params&, const Spec& spec, Random& random) {
      new (&state) State{};
      begin_episode(tile, i / agents_of(spec), state, random);
    });
  }

  static void step(const EnvTile* tile, const void* actions, const StepResults* results) {
    each(tile, [=, out = *results](i64 i, State& state, const Params& params, const Spec& spec,
                                   Random& random) {
      const int agents = agents_of(spec);
      const bool terminated = act(state.env, params, spec, actions, i, out.rewards + i, random);
      const bool truncated = ++state.episode_length >= spec.max_steps && !terminated;
      for (i64 row = i; row < i + agents; ++row) {
        state.episode_return += out.rewards[row];
        out.terminated[row] = terminated;
        out.truncated[row] = truncated;
      }
      if (!terminated && !truncated) return;

      write_observations(state.env, params, spec, out.final_observations, i);
      double* totals = tile->totals + i / agents * tile->totals_stride;
      if (!tile->first_episodes_only || totals[kEpisodes] == 0) {
        totals[kEpisodes] += agents;
        totals[kReturn] += state.episode_return;
        totals[kLength] += double(agents) * state.episode_length;
        totals += kFirstStatistic;
        report_statistics(state.env,
                          [&](const char*, double value) { *totals++ += agents * value; });
      }
      if (tile->resets) begin_episode(tile, i / agents, state, random);
    });
  }

  static void observe(const EnvTile* tile, void* observations) {
    each(tile, [=](i64 i, State& state, const Params& params, const Spec& spec, Random&) {
      write_observations(state.env, params, spec, observations, i);
    });
  }

  static void mask(const EnvTile* tile, bool* legal) {
    if constexpr (kMasks) {
      each(tile, [=](i64 i, State& state, const Params& params, const Spec& spec, Random&) {
        if constexpr (kJoint) {
          for (int agent = 0; agent < spec.agents; ++agent) {
            bool* row = legal + (i + agent) * spec.all_choices();
            if (spec.turn_based && agent != agent_to_move(state.env, params)) {
              for (i64 choice = spec.all_choices(); choice-- > 0;) row[choice] = true;  // unused
            } else {
              state.env.mask(params, agent, row);
            }
          }
        } else {
          state.env.mask(params, legal + i * spec.all_choices());
        }
      });
    }
  }

  static void draw(const EnvTile* tile, u8* pictures) {
    each(tile, [=](i64 i, State& state, const Params& params, const Spec& spec, Random&) {
      const i64 size = i64(3) * spec.picture_width * spec.picture_height;
      Canvas canvas{pictures + i / agents_of(spec) * size, spec.picture_width, spec.picture_height};
      if constexpr (requires { state.env.draw(params, canvas); }) state.env.draw(params, canvas);
    });
  }

  static void to_move(const EnvTile* tile, i64* agents) {
    each(tile, [=](i64 i, State& state, const Params& params, const Spec& spec, Random&) {
      agents[i / agents_of(spec)] = agent_to_move(state.env, params);
    });
  }

  static constexpr EnvTable table{
      kEnvTableVersion, sizeof(Params), sizeof(State), kMasks,  parameters, statistics, configure,
      missing_method,   reset,          step,          observe, mask,       draw,       to_move};
};

}  // namespace runner
