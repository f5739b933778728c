// MinAtar's Seaquest: shoot fish and submarines, rescue divers, and surface before the air runs
// out.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/minatar/frame.hpp"

// Something that crosses the screen along a row.
struct Swimmer {
  signed char x, y, dx, until_move, until_shot;

  RUNNER_FN bool is_at(int at_x, int at_y) const { return x == at_x && y == at_y; }

  // Rests for `pause` steps between two moves. Returns whether it moved.
  RUNNER_FN bool swim(int pause) {
    if (until_move-- > 0) return false;
    until_move = static_cast<signed char>(pause);
    x += dx;
    return true;
  }
};

// Swimmers, oldest first. Several may share a cell.
template <int kCapacity>
struct Swimmers {
  Swimmer all[kCapacity];
  int count;

  RUNNER_FN void add(int x, int y, int dx, int until_move = 0, int until_shot = 0) {
    using Small = signed char;
    if (count == kCapacity) return;
    all[count++] = {Small(x), Small(y), Small(dx), Small(until_move), Small(until_shot)};
  }

  // Calls `stays` on each, newest first, and removes those for which it returns false.
  template <class Stays>
  RUNNER_FN void update(Stays stays) {
    for (int i = count; i-- > 0;) {
      if (!stays(all[i])) remove(i);
    }
  }

  // Removes the oldest one in a cell. Returns whether there was one.
  RUNNER_FN bool take(int x, int y) {
    for (int i = 0; i < count; ++i) {
      if (!all[i].is_at(x, y)) continue;
      remove(i);
      return true;
    }
    return false;
  }

  RUNNER_FN bool heads(int y, int dx) const {
    bool any = false;
    for (int i = 0; i < count; ++i) any |= all[i].y == y && all[i].dx == dx;
    return any;
  }

 private:
  RUNNER_FN void remove(int i) {
    for (--count; i < count; ++i) all[i] = all[i + 1];
  }
};

struct Seaquest {
  enum Channel {
    kFront,
    kBack,
    kOwnBullet,
    kTrail,
    kEnemyBullet,
    kFish,
    kSubmarine,
    kOxygenGauge,
    kDiverGauge,
    kDiver
  };
  static constexpr int kChannels = 10, kActions = 6, kDeepest = 8, kTopLevel = 19;
  static constexpr int kFullOxygen = 200, kFullCrew = 6, kReload = 5, kEnemyReload = 10;
  static constexpr int kDiverPeriod = 30, kDiverPause = 5;
  static constexpr bool kRamps = true;

  static RUNNER_FN int action(int choice) { return choice; }
  static RUNNER_FN u32 colour(int channel) {
    constexpr u32 kColours[] = {0x7CE2FE, 0x4A9FBA, 0xEDEEF0, 0x394057, 0xE5484D,
                                0xF76B15, 0xAB4ABA, 0x3E63DD, 0x5BD273, 0x5BD273};
    return kColours[channel];
  }

  // At the top level an enemy appears in every step, and takes 30 steps to cross.
  Swimmers<32> fish, submarines;
  Swimmers<4> divers, own_bullets;
  Cells leftward_bullets, rightward_bullets;  // of the enemy
  int x, y, facing, oxygen, crew, level;
  int until_enemy, until_diver, until_loaded;
  bool submerged;

  RUNNER_FN void reset(Random&) {
    x = 5;
    facing = -1;
    oxygen = kFullOxygen;
    until_enemy = enemy_period();
    until_diver = kDiverPeriod;
  }

  RUNNER_FN Outcome step(int action, bool ramp, Random& random) {
    Outcome outcome{};
    spawn(random);
    steer(action);
    own_bullets.update([&](Swimmer& bullet) {
      bullet.x += bullet.dx;
      const bool hit = fish.take(bullet.x, bullet.y) || submarines.take(bullet.x, bullet.y);
      outcome.reward += hit;
      return !hit && on_grid(bullet.x);
    });
    divers.update([&](Swimmer& diver) {
      return !boards(diver) && !(diver.swim(kDiverPause) && (!on_grid(diver.x) || boards(diver)));
    });
    submarines.update([&](Swimmer& submarine) {
      const bool stays = move_enemy(submarine, outcome);
      if (submarine.until_shot-- == 0) shoot_from(submarine);  // even as it sinks
      return stays;
    });
    outcome.terminated |= is_shot();
    leftward_bullets.move_sideways(-1);
    rightward_bullets.move_sideways(1);
    outcome.terminated |= is_shot();
    fish.update([&](Swimmer& one) { return move_enemy(one, outcome); });
    breathe(ramp, outcome);
    return outcome;
  }

  RUNNER_FN void show(Frame<kChannels> frame) const {
    frame.mark(kFront, x, y);
    frame.mark(kBack, x - facing, y);
    for (int i = 0; i < oxygen_bars(); ++i) frame.mark(kOxygenGauge, i, kLast);
    for (int i = 1; i <= crew; ++i) frame.mark(kDiverGauge, kLast - i, kLast);
    frame.mark(kEnemyBullet, leftward_bullets);
    frame.mark(kEnemyBullet, rightward_bullets);
    const auto show_all = [&](int channel, const auto& swimmers, bool trails) {
      for (int i = 0; i < swimmers.count; ++i) {
        const Swimmer one = swimmers.all[i];
        frame.mark(channel, one.x, one.y);
        if (trails && on_grid(one.x - one.dx)) frame.mark(kTrail, one.x - one.dx, one.y);
      }
    };
    show_all(kOwnBullet, own_bullets, false);
    show_all(kFish, fish, true);
    show_all(kSubmarine, submarines, true);
    show_all(kDiver, divers, true);
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("level", level);
  }

 private:
  RUNNER_FN int enemy_period() const { return 20 - level; }
  RUNNER_FN int enemy_pause() const { return larger(5 - level / 2, 2); }
  RUNNER_FN int oxygen_bars() const { return oxygen * kSide / kFullOxygen; }
  RUNNER_FN bool is_shot() const {
    return leftward_bullets.has(x, y) || rightward_bullets.has(x, y);
  }

  RUNNER_FN void spawn(Random& random) {
    if (until_enemy-- == 0) {
      until_enemy = enemy_period() - 1;
      const int dx = chance(random, 0.5f) ? 1 : -1;
      const bool armed = chance(random, 1.0f / 3);
      const int row = 1 + random.below(kDeepest);
      if (!fish.heads(row, -dx) && !submarines.heads(row, -dx)) {
        (armed ? submarines : fish).add(dx > 0 ? 0 : kLast, row, dx, enemy_pause(), kEnemyReload);
      }
    }
    if (until_diver-- == 0) {
      until_diver = kDiverPeriod - 1;
      const int dx = chance(random, 0.5f) ? 1 : -1;
      divers.add(dx > 0 ? 0 : kLast, 1 + random.below(kDeepest), dx, kDiverPause);
    }
  }

  RUNNER_FN void steer(int action) {
    if (action == kFire && until_loaded == 0) {
      own_bullets.add(x, y, facing);
      until_loaded = kReload;
    }
    until_loaded -= until_loaded > 0;
    if (dx_of(action)) facing = dx_of(action);
    x = clamped(x + dx_of(action), 0, kLast);
    y = clamped(y + dy_of(action), 0, kDeepest);
  }

  RUNNER_FN bool boards(const Swimmer& diver) {
    const bool taken = diver.is_at(x, y) && crew < kFullCrew;
    crew += taken;
    return taken;
  }

  // Returns whether the enemy is still in the game.
  RUNNER_FN bool move_enemy(Swimmer& enemy, Outcome& outcome) {
    outcome.terminated |= enemy.is_at(x, y);
    if (!enemy.swim(enemy_pause())) return true;
    if (enemy.is_at(x, y)) {
      outcome.terminated = true;
      return true;
    }
    const bool hit = own_bullets.take(enemy.x, enemy.y);
    outcome.reward += hit;
    return !hit && on_grid(enemy.x);
  }

  RUNNER_FN void shoot_from(Swimmer& submarine) {
    submarine.until_shot = kEnemyReload;
    if (!on_grid(submarine.x)) return;
    (submarine.dx < 0 ? leftward_bullets : rightward_bullets).add(submarine.x, submarine.y);
  }

  RUNNER_FN void breathe(bool ramp, Outcome& outcome) {
    outcome.terminated |= oxygen <= 0;
    const bool surfaces = submerged && y == 0;
    submerged = y > 0;
    oxygen -= submerged;
    if (!surfaces) return;
    if (crew == 0) {
      outcome.terminated = true;
      return;
    }
    if (crew == kFullCrew) {
      outcome.reward += float(oxygen_bars());
      crew = 0;
    }
    --crew;
    oxygen = kFullOxygen;
    level += ramp && level < kTopLevel;
  }
};

using Env = MinAtar<Seaquest>;
