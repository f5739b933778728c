// A T-maze: a sign at the start of a corridor says which arm at its end has the prize.
//
// Past the start, nothing that the agent sees depends on the sign, so without memory it can only
// guess.
#include "core/prelude.hpp"

using namespace runner;

struct Memory {
  static constexpr float kWidth = 400, kHeight = 120;
  enum Move { kUp, kRight, kDown, kLeft };

  struct Params {
    int length = 10;       // steps from the sign to the junction
    int spare_steps = 20;  // the time limit, beyond the shortest walk

    template <class Field>
    void fields(Field field) {
      field("length", length, 1, 10000);
      field("spare_steps", spare_steps, 0, 1e6);
    }
  };

  int x, y;   // y is 0 in the corridor, -1 in the upper arm and 1 in the lower
  int prize;  // its y

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {6},
            .choices = {4},
            .max_steps = params.length + 1 + params.spare_steps,
            .picture_width = int(kWidth),
            .picture_height = int(kHeight)};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    x = y = 0;
    prize = 2 * random.below(2) - 1;
  }

  RUNNER_FN Outcome step(const Params& params, int move, Random&) {
    if (open(params, move)) {
      x += (move == kRight) - (move == kLeft);
      y += (move == kDown) - (move == kUp);
    }
    return {float(y == prize), y != 0};
  }

  // Whether each move is open, and then whether a sign here points up or down.
  RUNNER_FN void observe(const Params& params, float* out) const {
    for (int move = 0; move < 4; ++move) out[move] = open(params, move);
    out[4] = x == 0 && prize < 0;
    out[5] = x == 0 && prize > 0;
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("correct", y != 0 && y == prize);
    report("chose", y != 0);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    constexpr float kMiddle = kHeight / 2, kLeftEnd = 28, kRightEnd = kWidth - 28, kArm = 34;
    const float pace = (kRightEnd - kLeftEnd) / float(params.length), way = float(prize);
    canvas.rectangle(0, 0, kWidth, kHeight, 0x111318);
    canvas.line(kLeftEnd, kMiddle, kRightEnd, kMiddle, 16, 0x2B3142);
    canvas.line(kRightEnd, kMiddle - kArm, kRightEnd, kMiddle + kArm, 16, 0x2B3142);
    for (int cell = 0; cell <= params.length && pace >= 8; ++cell) {
      canvas.disc(kLeftEnd + pace * float(cell), kMiddle, 2, 0x4C5672);
    }
    const u32 sign = x == 0 ? 0xFFC53D : 0x5C4B22;
    const float tip = kMiddle + 46 * way;
    canvas.line(kLeftEnd, tip - 20 * way, kLeftEnd, tip, 2, sign);
    canvas.line(kLeftEnd - 8, tip - 8 * way, kLeftEnd, tip, 2, sign);
    canvas.line(kLeftEnd + 8, tip - 8 * way, kLeftEnd, tip, 2, sign);
    canvas.disc(kRightEnd, kMiddle + kArm * way, 8, 0xFFC53D);
    canvas.disc(kLeftEnd + pace * float(x), kMiddle + kArm * float(y), 10, 0x7CE2FE);
  }

 private:
  RUNNER_FN bool open(const Params& params, int move) const {
    if (y != 0) return move == (y < 0 ? kDown : kUp);
    return move == kRight ? x < params.length : move == kLeft ? x > 0 : x == params.length;
  }
};

using Env = Memory;
