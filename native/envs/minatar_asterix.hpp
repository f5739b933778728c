// MinAtar's Asterix: collect the gold that crosses the screen, and avoid the enemies.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/minatar/frame.hpp"

struct Asterix {
  enum Channel { kPlayer, kEnemy, kTrail, kGold };
  static constexpr int kChannels = 4, kActions = 5, kLanes = 8, kLevelSteps = 102, kTopLevel = 9;
  static constexpr bool kRamps = true;

  static RUNNER_FN int action(int choice) { return choice; }
  static RUNNER_FN u32 colour(int channel) {
    constexpr u32 kColours[] = {0x7CE2FE, 0xE5484D, 0x394057, 0xFFC53D};
    return kColours[channel];
  }

  // Lane i is row i + 1, and holds one thing at most.
  struct Lane {
    signed char x, dx;  // dx is 0 in an empty lane
    bool gold;
  };

  Lane lanes[kLanes];
  int x, y, level, level_steps;
  int until_spawn, until_move;

  RUNNER_FN void reset(Random&) {
    x = y = 5;
    until_spawn = spawn_period();
    until_move = move_period();
  }

  RUNNER_FN Outcome step(int action, bool ramp, Random& random) {
    Outcome outcome{};
    if (until_spawn-- == 0) {
      spawn(random);
      until_spawn = spawn_period() - 1;
    }
    x = clamped(x + dx_of(action), 0, kLast);
    y = clamped(y + dy_of(action), 1, kLanes);
    touch(outcome);
    if (until_move-- == 0) {
      until_move = move_period() - 1;
      for (Lane& lane : lanes) {
        lane.x += lane.dx;
        if (!on_grid(lane.x)) lane = {};
      }
      touch(outcome);
    }
    if (ramp && level < kTopLevel && ++level_steps == kLevelSteps) {
      level_steps = 0;
      ++level;
    }
    return outcome;
  }

  RUNNER_FN void show(Frame<kChannels> frame) const {
    frame.mark(kPlayer, x, y);
    for (int i = 0; i < kLanes; ++i) {
      const Lane lane = lanes[i];
      if (!lane.dx) continue;
      frame.mark(lane.gold ? kGold : kEnemy, lane.x, i + 1);
      if (on_grid(lane.x - lane.dx)) frame.mark(kTrail, lane.x - lane.dx, i + 1);
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("level", level);
  }

 private:
  RUNNER_FN int spawn_period() const { return 10 - level; }
  RUNNER_FN int move_period() const { return 5 - level / 2; }

  RUNNER_FN void spawn(Random& random) {
    const bool rightward = chance(random, 0.5f), gold = chance(random, 1.0f / 3);
    int empty[kLanes] = {}, count = 0;
    for (int i = 0; i < kLanes; ++i) {
      if (!lanes[i].dx) empty[count++] = i;
    }
    if (count == 0) return;
    lanes[empty[random.below(count)]] = rightward ? Lane{0, 1, gold} : Lane{kLast, -1, gold};
  }

  RUNNER_FN void touch(Outcome& outcome) {
    Lane& lane = lanes[y - 1];
    if (!lane.dx || lane.x != x) return;
    if (lane.gold) {
      outcome.reward += 1;
      lane = {};
    } else {
      outcome.terminated = true;
    }
  }
};

using Env = MinAtar<Asterix>;
