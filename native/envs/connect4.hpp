// Connect Four against a player that takes a win, blocks a loss, and is otherwise random.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/duels/connect4_board.hpp"

struct Connect4 : Connect4Board {
  enum Result { kPlaying, kWon, kDrawn, kLost, kForfeited };

  Result result;

  RUNNER_FN void reset(const Params& params, Random& random) {
    ours = theirs = 0;
    result = kPlaying;
    if (random.below(2)) theirs = any_of(playable(params), random);
  }

  // A disc into a full column loses the game.
  RUNNER_FN Outcome step(const Params& params, int column, Random& random) {
    result = play(params, column, random);
    return {float((result == kWon) - (result >= kLost)), result != kPlaying};
  }

  RUNNER_FN void observe(const Params& params, u8* out) const {
    write_planes(params, ours, theirs, out);
  }

  RUNNER_FN void mask(const Params& params, bool* out) const { open_columns(params, out); }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("won", result == kWon);
    report("drawn", result == kDrawn);
    report("illegal", result == kForfeited);
  }

 private:
  RUNNER_FN Result play(const Params& params, int column, Random& random) {
    const u64 disc = in_column(playable(params), column);
    if (!disc) return kForfeited;
    const bool won = (disc & completing(ours)) != 0;
    ours |= disc;
    if (won) return kWon;

    const u64 open = playable(params);
    if (!open) return kDrawn;
    const u64 wins = open & completing(theirs), blocks = open & completing(ours);
    theirs |= any_of(wins ? wins : blocks ? blocks : open, random);
    return wins ? kLost : playable(params) ? kPlaying : kDrawn;
  }

  // `cells` has at most one in each column.
  static RUNNER_FN u64 any_of(u64 cells, Random& random) {
    int count = 0;
    for (int column = 0; column < kMostColumns; ++column) count += in_column(cells, column) != 0;
    for (int skip = random.below(count); skip > 0; --skip) cells &= cells - 1;
    return cells & ~(cells - 1);
  }
};

using Env = Connect4;
