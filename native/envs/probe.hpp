// Tiny tasks with known answers, for checking an algorithm or a machine.
//
// An episode lasts `length` steps and shows one cue out of `actions`. Every step pays
// `step_reward`, and the last pays `prize` more if its action is the cue.
#include "core/prelude.hpp"

using namespace runner;

struct Probe {
  struct Params {
    int length = 1, actions = 2;
    int truncate = 0;  // 1: the episode is cut off, and does not terminate
    int clock = 1;     // 0: the observation hides the step
    float step_reward = 0, prize = 1;

    template <class Field>
    void fields(Field field) {
      field("length", length, 1, 1e6);
      field("actions", actions, 1, 4096);
      field("truncate", truncate, 0, 1);
      field("clock", clock, 0, 1);
      field("step_reward", step_reward, -1e9, 1e9);
      field("prize", prize, -1e9, 1e9);
    }
  };

  int steps, cue;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_size = 1 + params.actions,
            .observation_low = 0,
            .observation_high = 1,
            .actions = params.actions,
            .max_steps = params.length,
            .picture_width = 128,
            .picture_height = 32};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    steps = 0;
    cue = random.below(params.actions);
  }

  RUNNER_FN Outcome step(const Params& params, int action, Random&) {
    const bool last = ++steps == params.length;
    return {params.step_reward + (last && action == cue ? params.prize : 0),
            last && !params.truncate};
  }

  // The share of the episode that has passed, then the cue as one-hot.
  RUNNER_FN void observe(const Params& params, float* out) const {
    out[0] = float(params.clock * steps) / float(params.length);
    for (int action = 0; action < params.actions; ++action) out[1 + action] = action == cue;
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    const float cell = 128 / float(params.actions);
    canvas.rectangle(0, 0, 128, 32, 0x111318);
    canvas.rectangle(cell * float(cue), 0, cell, 26, 0x7CE2FE);
    canvas.rectangle(0, 28, 128 * float(steps) / float(params.length), 4, 0xFFC53D);
  }
};

using Env = Probe;
