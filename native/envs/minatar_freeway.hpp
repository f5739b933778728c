// MinAtar's Freeway: take a chicken across eight lanes of traffic, as often as time allows.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/minatar/frame.hpp"

struct Freeway {
  enum Channel { kChicken, kCar, kFastestTrail };  // a trail's channel shows its car's speed
  static constexpr int kChannels = 7, kActions = 3, kLanes = 8;
  static constexpr int kColumn = 4, kHopPeriod = 3, kSteps = 2501;
  static constexpr bool kRamps = false;

  static RUNNER_FN int action(int choice) { return 2 * choice; }  // nothing, up or down
  static RUNNER_FN u32 colour(int channel) {
    constexpr u32 kColours[] = {0xFFC53D, 0xE5484D, 0xB4BCD6, 0x8F9ABD,
                                0x6E799E, 0x525B7A, 0x394057};
    return kColours[channel];
  }

  // Car i is in row i + 1. It rests for `pause` steps between two moves.
  struct Car {
    int x, dx, pause, until_move;
  };

  Car cars[kLanes];
  int y, until_hop, steps, collisions;

  RUNNER_FN void reset(Random& random) {
    y = kLast;
    until_hop = kHopPeriod;
    change_traffic(random);
  }

  RUNNER_FN Outcome step(int action, bool, Random& random) {
    if (dy_of(action) && until_hop == 0) {
      y = smaller(y + dy_of(action), kLast);
      until_hop = kHopPeriod;
    }
    until_hop -= until_hop > 0;
    const bool crossed = y == 0;
    if (crossed) {
      y = kLast;
      change_traffic(random);
    }
    collide();
    for (Car& car : cars) {
      const bool moves = car.until_move == 0;
      car.until_move = moves ? car.pause : car.until_move - 1;
      car.x = around(car.x + moves * car.dx);
    }
    collide();
    return {float(crossed), ++steps == kSteps};
  }

  RUNNER_FN void show(Frame<kChannels> frame) const {
    frame.mark(kChicken, kColumn, y);
    for (int i = 0; i < kLanes; ++i) {
      const Car car = cars[i];
      frame.mark(kCar, car.x, i + 1);
      frame.mark(kFastestTrail + car.pause - 1, around(car.x - car.dx), i + 1);
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("collisions", collisions);
  }

 private:
  // The road's two ends are joined.
  static RUNNER_FN int around(int x) { return x < 0 ? kLast : x > kLast ? 0 : x; }

  RUNNER_FN void change_traffic(Random& random) {
    for (Car& car : cars) car.until_move = car.pause = 1 + random.below(5);
    for (Car& car : cars) car.dx = 2 * random.below(2) - 1;
  }

  RUNNER_FN void collide() {
    if (y == kLast || cars[y - 1].x != kColumn) return;
    y = kLast;
    ++collisions;
  }
};

using Env = MinAtar<Freeway>;
