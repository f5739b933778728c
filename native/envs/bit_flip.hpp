// Flip one bit a step until the state equals a goal (Andrychowicz et al., 2017). With many bits,
// chance never finds the goal: the task for hindsight replay.
#include "core/prelude.hpp"

using namespace runner;

struct BitFlip {
  static constexpr int kCell = 20;

  struct Params {
    int bits = 20;

    template <class Field>
    void fields(Field field) {
      field("bits", bits, 1, 64);
    }
  };

  u64 state, goal;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {2 * params.bits},
            .choices = {params.bits},
            .max_steps = params.bits,
            .picture_width = kCell * (params.bits + 1),
            .picture_height = 4 * kCell,
            .goal = {.size = params.bits, .desired_at = params.bits}};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    state = pattern(params, random);
    do {
      goal = pattern(params, random);
    } while (goal == state);
  }

  RUNNER_FN Outcome step(const Params&, int bit, Random&) {
    state ^= u64(1) << bit;
    return {state == goal ? 0.0f : -1.0f, state == goal};
  }

  RUNNER_FN void observe(const Params& params, float* out) const {
    for (int bit = 0; bit < params.bits; ++bit) {
      out[bit] = float(int(state >> bit & 1));
      out[params.bits + bit] = float(int(goal >> bit & 1));
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    int distance = 0;
    for (u64 wrong = state ^ goal; wrong; wrong &= wrong - 1) ++distance;
    report("solved", distance == 0);
    report("distance", distance);
  }

  // The state above the goal, with a red link where they differ.
  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    canvas.rectangle(0, 0, float(canvas.width), float(canvas.height), 0x111318);
    for (int bit = 0; bit < params.bits; ++bit) {
      const float x = float(kCell * (bit + 1));
      if ((state ^ goal) >> bit & 1) canvas.line(x, 34, x, 46, 2, 0xE5484D);
      canvas.disc(x, kCell, 8, state >> bit & 1 ? 0x7CE2FE : 0x263A44);
      canvas.disc(x, 3 * kCell, 8, goal >> bit & 1 ? 0xFFC53D : 0x40361F);
    }
  }

 private:
  static RUNNER_FN u64 pattern(const Params& params, Random& random) {
    const u64 high = random.bits();
    const u64 low = params.bits > 32 ? random.bits() : 0;
    return (high << 32 | low) >> (64 - params.bits);
  }
};

using Env = BitFlip;
