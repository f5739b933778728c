// Connect Four against a player that takes a win, blocks a loss, and is otherwise random.
//
// A side's discs are the bits of a word: a byte for each column, from the bottom up. No board uses
// a byte's top bit, so no line of four runs from one column into the next.
#include "core/prelude.hpp"

using namespace runner;

struct Connect4 {
  static constexpr int kMostRows = 7, kMostColumns = 8, kCell = 40;
  static constexpr u64 kBottom = 0x0101010101010101;

  struct Params {
    int rows = 6, columns = 7;

    template <class Field>
    void fields(Field field) {
      field("rows", rows, 4, kMostRows);
      field("columns", columns, 4, kMostColumns);
    }

    RUNNER_FN u64 board() const {
      return (kBottom >> 8 * (kMostColumns - columns)) * ((u64(1) << rows) - 1);
    }
  };

  enum Result { kPlaying, kWon, kDrawn, kLost, kForfeited };

  u64 ours, theirs;
  Result result;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {params.rows, params.columns, 2},
            .observation_bytes = true,
            .choices = {params.columns},
            .masked = true,
            .max_steps = params.rows * params.columns,  // never reached
            .picture_width = kCell * params.columns,
            .picture_height = kCell * params.rows};
  }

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

  // From the top row down: our disc, and then theirs.
  RUNNER_FN void observe(const Params& params, u8* out) const {
    const u64 first = ours, second = theirs;  // copies, which a store to `out` cannot change
    for (int row = params.rows; row-- > 0;) {
      for (int bit = row; bit < 8 * params.columns; bit += 8) {
        *out++ = first >> bit & 1;
        *out++ = second >> bit & 1;
      }
    }
  }

  RUNNER_FN void mask(const Params& params, bool* out) const {
    const u64 open = playable(params);
    for (int column = 0; column < params.columns; ++column)
      out[column] = in_column(open, column) != 0;
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("won", result == kWon);
    report("drawn", result == kDrawn);
    report("illegal", result == kForfeited);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    canvas.rectangle(0, 0, float(canvas.width), float(canvas.height), 0x1F3F8F);
    for (int column = 0; column < params.columns; ++column) {
      for (int row = 0; row < params.rows; ++row) {
        const u64 disc = u64(1) << (8 * column + row);
        const float x = kCell * (float(column) + 0.5f);
        const float y = kCell * (float(params.rows - row) - 0.5f);
        canvas.disc(x, y, 16, ours & disc ? 0xD9A21B : theirs & disc ? 0xB8343A : 0x111318);
        if ((ours | theirs) & disc) canvas.disc(x, y, 12, ours & disc ? 0xFFC53D : 0xE5484D);
      }
    }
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

  static RUNNER_FN u64 in_column(u64 cells, int column) { return cells & u64(255) << 8 * column; }

  // The lowest empty cell of each column: the carry stops there.
  RUNNER_FN u64 playable(const Params& params) const {
    return ((ours | theirs) + kBottom) & params.board();
  }

  // The cells, empty or not, that make four in a line with three of `discs`.
  static RUNNER_FN u64 completing(u64 discs) {
    u64 cells = discs << 1 & discs << 2 & discs << 3;
    for (int shift = 7; shift <= 9; ++shift) {  // falling, level and rising
      const u64 before = discs << shift, after = discs >> shift;
      cells |= before & discs << 2 * shift & (discs << 3 * shift | after);
      cells |= after & discs >> 2 * shift & (discs >> 3 * shift | before);
    }
    return cells;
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
