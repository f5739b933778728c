// Connect Four for two players who take turns. Player 0 has `ours`, and moves first.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/duels/connect4_board.hpp"

struct Connect4Duel : Connect4Board {
  int mover, winner;  // the winner is -1 until there is one

  static RUNNER_FN Spec spec(const Params& params) {
    Spec spec = Connect4Board::spec(params);
    spec.agents = 2;
    spec.turn_based = true;
    return spec;
  }

  RUNNER_FN void reset(const Params&, Random&) {
    ours = theirs = 0;
    mover = 0;
    winner = -1;
  }

  RUNNER_FN int to_move(const Params&) const { return mover; }

  // A disc into a full column loses the game.
  RUNNER_FN bool step(const Params& params, Choices actions, float* rewards, Random&) {
    u64& discs = mover ? theirs : ours;
    const u64 disc = in_column(playable(params), actions(mover));
    winner = !disc ? 1 - mover : disc & completing(discs) ? mover : -1;
    discs |= disc;
    mover = 1 - mover;
    if (winner >= 0) rewards[winner] = 1, rewards[1 - winner] = -1;
    return winner >= 0 || !playable(params);
  }

  RUNNER_FN void observe(const Params& params, int player, u8* out) const {
    write_planes(params, player ? theirs : ours, player ? ours : theirs, out);
  }

  RUNNER_FN void mask(const Params& params, int, bool* out) const { open_columns(params, out); }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("won_by_first", winner == 0);
  }
};

using Env = Connect4Duel;
