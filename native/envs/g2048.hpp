// 2048: slide the tiles, and equal neighbours merge. A move that changes nothing is illegal.
#include "core/prelude.hpp"

using namespace runner;

struct G2048 {
  static constexpr int kSide = 4, kCells = kSide * kSide, kPlanes = 16;
  enum Move { kUp, kRight, kDown, kLeft };

  struct Params {
    float four_chance = 0.1f;  // that a new tile is a 4, and not a 2
    int max_steps = 30000;

    template <class Field>
    void fields(Field field) {
      field("four_chance", four_chance, 0, 1);
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  u8 tiles[kCells];  // exponents, row by row; 0 is empty, and the board has no room to pass 17
  int legal;         // a bit for each move
  int illegal_moves;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {kSide, kSide, kPlanes},
            .observation_bytes = true,
            .choices = {4},
            .masked = true,
            .max_steps = params.max_steps,
            .picture_width = 296,
            .picture_height = 296};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    for (u8& tile : tiles) tile = 0;
    illegal_moves = 0;
    add_tile(params, random);
    add_tile(params, random);
    find_legal();
  }

  // An illegal move only uses up a step.
  RUNNER_FN Outcome step(const Params& params, int move, Random& random) {
    if (!(legal >> move & 1)) {
      ++illegal_moves;
      return {0, false};
    }
    const bool upright = move == kUp || move == kDown, back = move == kRight || move == kDown;
    const int along = upright ? kSide : 1, across = upright ? 1 : kSide;
    int points = 0;
    for (int line = 0; line < kSide; ++line) {
      points += slide(line * across + (back ? (kSide - 1) * along : 0), back ? -along : along);
    }
    add_tile(params, random);
    find_legal();
    return {float(points), legal == 0};
  }

  // Each cell's exponent as one-hot. The last plane also stands for the two above it.
  RUNNER_FN void observe(const Params&, u8* out) const {
    for (int i = 0; i < kCells * kPlanes; ++i) out[i] = 0;
    for (int at = 0; at < kCells; ++at)
      out[at * kPlanes + smaller<int>(tiles[at], kPlanes - 1)] = 1;
  }

  RUNNER_FN void mask(const Params&, bool* out) const {
    for (int move = 0; move < 4; ++move) out[move] = legal >> move & 1;
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    u8 highest = 0;
    for (const u8 tile : tiles) highest = larger(highest, tile);
    report("highest_tile", 1 << highest);
    report("reached_2048", highest >= 11);
    report("illegal", illegal_moves);
  }

  RUNNER_FN void draw(const Params&, Canvas& canvas) const {
    constexpr u32 kColours[] = {0x22252C, 0xD9EDF4, 0xA9DCEC, 0x7CE2FE, 0x3DB9CF,
                                0x53C79B, 0x8FD158, 0xFFE066, 0xFFC53D, 0xFF9040,
                                0xF2666B, 0xE879C7, 0xA894F5};
    canvas.rectangle(0, 0, 296, 296, 0x111318);
    for (int at = 0; at < kCells; ++at) {
      const int tile = tiles[at];
      const float x = float(8 + 72 * (at % kSide)), y = float(8 + 72 * (at / kSide));
      const float dot = tile < 7 ? 6.0f : tile < 10 ? 4.0f : tile < 17 ? 3.0f : 2.0f;
      canvas.rectangle(x, y, 64, 64, kColours[smaller(tile, 12)]);
      if (tile) canvas.number(x + 32, y + 32, dot, 1u << tile, 0x111318);
    }
  }

 private:
  // Toward the cell `first`. Returns the points. The line is held as the bytes of a word, and is
  // packed without branches, which the CPU would often mispredict.
  RUNNER_FN int slide(int first, int stride) {
    u32 line = 0;
    for (int i = kSide; i-- > 0;) {
      const u32 tile = tiles[first + i * stride];
      line = line << 8 * (tile != 0) | tile;
    }
    u32 points = 0;
    for (int i = 0; i < kSide; ++i) {
      const u32 tile = line & 255, merges = (tile != 0) & (tile == (line >> 8 & 255));
      tiles[first + i * stride] = u8(tile + merges);
      points += merges << (tile + 1);
      line >>= 8 + 8 * merges;
    }
    return int(points);
  }

  // There is room: a legal move leaves a cell empty.
  RUNNER_FN void add_tile(const Params& params, Random& random) {
    int empty[kCells] = {}, count = 0;
    for (int at = 0; at < kCells; ++at) {
      empty[count] = at;
      count += !tiles[at];
    }
    const int at = empty[random.below(count)];
    tiles[at] = unit_float(random.bits()) < params.four_chance ? 2 : 1;
  }

  RUNNER_FN void find_legal() {
    // Whether `from` can move onto its neighbour.
    const auto fits = [](int from, int onto) { return (from != 0) & (!onto | (onto == from)); };
    int moves = 0;
    for (int line = 0; line < kSide; ++line) {
      for (int i = 0; i + 1 < kSide; ++i) {
        const int left = tiles[line * kSide + i], right = tiles[line * kSide + i + 1];
        const int upper = tiles[i * kSide + line], lower = tiles[(i + 1) * kSide + line];
        moves |= fits(lower, upper) << kUp | fits(left, right) << kRight |
                 fits(upper, lower) << kDown | fits(right, left) << kLeft;
      }
    }
    legal = moves;
  }
};

using Env = G2048;
