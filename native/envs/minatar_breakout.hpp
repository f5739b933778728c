// MinAtar's Breakout: keep a ball in play with a paddle of one cell, and break three rows of
// bricks.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/minatar/frame.hpp"

struct Breakout {
  enum Channel { kPaddle, kBall, kTrail, kBrick };
  static constexpr int kChannels = 4, kActions = 3;
  static constexpr bool kRamps = false;

  static RUNNER_FN int action(int choice) { return choice == 2 ? kRight : choice; }
  static RUNNER_FN u32 colour(int channel) {
    constexpr u32 kColours[] = {0x7CE2FE, 0xEDEEF0, 0x394057, 0xF76B15};
    return kColours[channel];
  }

  Cells bricks;
  int paddle, x, y, dx, dy, trail_x, trail_y, walls;
  bool among_bricks;  // the ball met a brick in the last step, so it passes through the next one

  RUNNER_FN void reset(Random& random) {
    const bool from_right = random.below(2);
    paddle = 4;
    trail_x = x = from_right ? kLast : 0;
    trail_y = y = 3;
    dx = from_right ? -1 : 1;
    dy = 1;
    build_wall();
  }

  RUNNER_FN Outcome step(int action, bool, Random&) {
    paddle = clamped(paddle + dx_of(action), 0, kLast);
    trail_x = x;
    trail_y = y;
    if (on_grid(x + dx)) {
      x += dx;
    } else {
      dx = -dx;
    }

    const int next_y = y + dy;
    const bool meets_brick = next_y >= 0 && bricks.has(x, next_y);
    const bool breaks = meets_brick && !among_bricks;
    among_bricks = meets_brick;
    if (breaks) bricks.remove(x, next_y);

    bool bounces = breaks || next_y < 0;
    if (next_y == kLast) {
      if (!bricks.columns()) {
        ++walls;
        build_wall();
      }
      bounces = paddle == trail_x || paddle == x;
      if (bounces && paddle != trail_x) dx = -dx;  // off the paddle's corner
    }
    if (bounces) {
      dy = -dy;
    } else {
      y = next_y;
    }
    return {float(breaks), y == kLast};
  }

  RUNNER_FN void show(Frame<kChannels> frame) const {
    frame.mark(kBrick, bricks);
    frame.mark(kPaddle, paddle, kLast);
    frame.mark(kBall, x, y);
    frame.mark(kTrail, trail_x, trail_y);
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("walls", walls);
  }

 private:
  RUNNER_FN void build_wall() {
    for (int row = 1; row <= 3; ++row) bricks.rows[row] = Cells::kFullRow;
  }
};

using Env = MinAtar<Breakout>;
