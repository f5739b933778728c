// Tiny tasks with known answers, for checking an algorithm or a machine.
//
// An episode lasts `length` steps and shows a cue for each part of the action. The reward of every
// step is `step_reward`. The last step adds `prize` if its action follows the cues.
#include "core/prelude.hpp"

using namespace runner;

struct Probe {
  static constexpr int kMostCues = 8;
  static constexpr float kLow = -2, kHigh = 6;  // lopsided, so that a wrong mapping shows

  struct Params {
    int length = 1, actions = 2;
    int parts = 1;       // each has one choice more than the one before
    int continuous = 0;  // 1: a cue names a point from kLow to kHigh
    int banned = 0;      // how many choices of each part are illegal, at random in each step
    int memory = 0;      // 1: only the first step shows the cues
    int pixels = 0;      // above 0: the observation is a picture of this side
    int truncate = 0;    // 1: the episode is cut off, and does not terminate
    int clock = 1;       // 0: the observation hides the step
    float step_reward = 0, prize = 1;

    template <class Field>
    void fields(Field field) {
      field("length", length, 1, 1e6);
      field("actions", actions, 1, 4096);
      field("parts", parts, 1, kMostCues);
      field("continuous", continuous, 0, 1);
      field("banned", banned, 0, 4096);
      field("memory", memory, 0, 1);
      field("pixels", pixels, 0, 256);
      field("truncate", truncate, 0, 1);
      field("clock", clock, 0, 1);
      field("step_reward", step_reward, -1e9, 1e9);
      field("prize", prize, -1e9, 1e9);
    }

    RUNNER_FN int choices(int part) const { return actions + part; }
  };

  int steps, cues[kMostCues];
  int first_banned, illegal;

  static RUNNER_FN Spec spec(const Params& params) {
    Spec spec{.observation_shape = {1},
              .masked = params.banned > 0,
              .controls = params.continuous * params.parts,
              .control_low = kLow,
              .control_high = kHigh,
              .max_steps = params.length,
              .picture_width = 128,
              .picture_height = 32};
    for (int part = 0; part < params.parts; ++part) {
      spec.observation_shape[0] += params.choices(part);
      if (!params.continuous) spec.choices[part] = params.choices(part);
    }
    if (params.pixels) {
      spec.observation_shape[0] = spec.observation_shape[1] = params.pixels;
      spec.observation_shape[2] = 1;
      spec.observation_high = 255;
      spec.observation_bytes = true;
    }
    return spec;
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    steps = illegal = 0;
    for (int part = 0; part < params.parts; ++part) cues[part] = random.below(params.choices(part));
    ban(params, random);
  }

  RUNNER_FN Outcome step(const Params& params, const int* action, Random& random) {
    float right = 0;
    for (int part = 0; part < params.parts; ++part) {
      right += float(action[part] == cues[part]);
      illegal += !legal(params, part, action[part]);
    }
    ban(params, random);
    return outcome(params, right);
  }

  // A cue's point is the middle of its share of the range. A miss by 1 costs a quarter.
  RUNNER_FN Outcome step(const Params& params, const float* action, Random&) {
    float right = 0;
    for (int part = 0; part < params.parts; ++part) {
      const float share = (float(cues[part]) + 0.5f) / float(params.choices(part));
      const float miss = action[part] - (kLow + (kHigh - kLow) * share);
      right += 1 - miss * miss / 4;
      illegal += !(action[part] >= kLow && action[part] <= kHigh);
    }
    return outcome(params, right);
  }

  // The share of the episode that has passed, then each cue as one-hot.
  RUNNER_FN void observe(const Params& params, float* out) const {
    *out++ = float(params.clock * steps) / float(params.length);
    for (int part = 0; part < params.parts; ++part) {
      for (int choice = 0; choice < params.choices(part); ++choice)
        *out++ = lit(params, part, choice);
    }
  }

  // A band of rows for each part, in which the cue's columns are white.
  RUNNER_FN void observe(const Params& params, u8* out) const {
    for (int y = 0; y < params.pixels; ++y) {
      const int part = y * params.parts / params.pixels;
      for (int x = 0; x < params.pixels; ++x) {
        *out++ = lit(params, part, x * params.choices(part) / params.pixels) ? 255 : 0;
      }
    }
  }

  RUNNER_FN void mask(const Params& params, bool* out) const {
    for (int part = 0; part < params.parts; ++part) {
      for (int choice = 0; choice < params.choices(part); ++choice)
        *out++ = legal(params, part, choice);
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("illegal", illegal);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    canvas.rectangle(0, 0, 128, 32, 0x111318);
    const float band = 26 / float(params.parts);
    for (int part = 0; part < params.parts; ++part) {
      const float cell = 128 / float(params.choices(part));
      canvas.rectangle(cell * float(cues[part]), band * float(part), cell, band,
                       lit(params, part, cues[part]) ? 0x7CE2FE : 0x263A44);
    }
    canvas.rectangle(0, 28, 128 * float(steps) / float(params.length), 4, 0xFFC53D);
  }

 private:
  RUNNER_FN bool lit(const Params& params, int part, int choice) const {
    return choice == cues[part] && !(params.memory && steps > 0);
  }

  RUNNER_FN void ban(const Params& params, Random& random) {
    if (params.banned) first_banned = random.below(1 << 30);
  }

  RUNNER_FN bool legal(const Params& params, int part, int choice) const {
    return (first_banned + choice) % params.choices(part) >= params.banned;
  }

  RUNNER_FN Outcome outcome(const Params& params, float right) {
    const bool last = ++steps == params.length;
    return {params.step_reward + (last ? params.prize * right / float(params.parts) : 0),
            last && !params.truncate};
  }
};

using Env = Probe;
