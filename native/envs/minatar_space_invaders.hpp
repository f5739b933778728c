// MinAtar's Space Invaders: shoot waves of aliens before they land, and dodge their bullets.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/minatar/frame.hpp"

struct SpaceInvaders {
  enum Channel { kCannon, kAlien, kAlienLeftward, kAlienRightward, kOwnBullet, kAlienBullet };
  static constexpr int kChannels = 6, kActions = 4;
  static constexpr int kReload = 5, kAlienReload = 10, kSlowestMarch = 12, kFastestMarch = 6;
  static constexpr bool kRamps = true;

  // Nothing, left, right or fire.
  static RUNNER_FN int action(int choice) { return choice ? 2 * choice - 1 : 0; }
  static RUNNER_FN u32 colour(int channel) {
    constexpr u32 kColours[] = {0x7CE2FE, 0x5BD273, 0x5BD273, 0x5BD273, 0xEDEEF0, 0xE5484D};
    return kColours[channel];
  }

  Cells aliens, own_bullets, alien_bullets;
  int x, alien_dx, alive, march_period, waves;
  int until_loaded, until_march, until_alien_shot;

  RUNNER_FN void reset(Random&) {
    x = 5;
    alien_dx = -1;
    until_march = march_period = kSlowestMarch;
    until_alien_shot = kAlienReload;
    send_wave();
  }

  RUNNER_FN Outcome step(int action, bool ramp, Random&) {
    if (action == kFire && until_loaded == 0) {
      own_bullets.add(x, kLast);
      until_loaded = kReload;
    }
    until_loaded -= until_loaded > 0;
    x = clamped(x + dx_of(action), 0, kLast);
    own_bullets.move_up();
    alien_bullets.move_down();

    bool lost = alien_bullets.has(x, kLast) || aliens.has(x, kLast);
    if (until_march-- == 0) {
      until_march = smaller(alive, march_period) - 1;
      const bool landed = march();
      lost = lost || landed || aliens.has(x, kLast);
    }
    if (until_alien_shot-- == 0) {
      until_alien_shot = kAlienReload - 1;
      shoot_at_cannon();
    }

    const int kills = remove_hits();
    alive -= kills;
    if (alive == 0) {
      ++waves;
      march_period -= ramp && march_period > kFastestMarch;
      send_wave();
    }
    return {float(kills), lost};
  }

  RUNNER_FN void show(Frame<kChannels> frame) const {
    frame.mark(kAlien, aliens);
    frame.mark(alien_dx < 0 ? kAlienLeftward : kAlienRightward, aliens);
    frame.mark(kOwnBullet, own_bullets);
    frame.mark(kAlienBullet, alien_bullets);
    frame.mark(kCannon, x, kLast);
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("waves", waves);
  }

 private:
  RUNNER_FN void send_wave() {
    for (int y = 0; y < 4; ++y) aliens.rows[y] = 0b0011111100;
    alive = 24;
  }

  // Returns whether the aliens went down from the bottom row.
  RUNNER_FN bool march() {
    if (!(aliens.columns() >> (alien_dx < 0 ? 0 : kLast) & 1)) {
      aliens.move_sideways(alien_dx);
      return false;
    }
    const auto bottom = aliens.rows[kLast];
    alien_dx = -alien_dx;
    aliens.move_down();
    aliens.rows[0] = bottom;  // the original's last frame shows them at the top
    return bottom;
  }

  // The lowest alien of the nearest column shoots. Of two columns, the left one does.
  RUNNER_FN void shoot_at_cannon() {
    const int columns = aliens.columns();
    for (int i = 1; i < 2 * kSide; ++i) {
      const int column = i % 2 ? x + i / 2 : x - i / 2;
      if (!on_grid(column) || !(columns >> column & 1)) continue;
      int y = kLast;
      while (!aliens.has(column, y)) --y;
      alien_bullets.add(column, y);
      return;
    }
  }

  // A row holds one of the cannon's bullets at most.
  RUNNER_FN int remove_hits() {
    int kills = 0;
    for (int y = 0; y < kSide; ++y) {
      const int hit = aliens.rows[y] & own_bullets.rows[y];
      aliens.rows[y] ^= hit;
      own_bullets.rows[y] ^= hit;
      kills += hit != 0;
    }
    return kills;
  }
};

using Env = MinAtar<SpaceInvaders>;
