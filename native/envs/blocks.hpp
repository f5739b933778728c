// Pieces of four cells fall into a well, and full rows vanish. A step places one piece.
#include "core/prelude.hpp"

using namespace runner;

struct Blocks {
  static constexpr int kMostWidth = 16, kMostHeight = 24, kPieces = 7, kCell = 16;
  static constexpr int kMostRise = 3;  // between two columns, as observed

  struct Params {
    int width = 10, height = 20;
    int max_steps = 500;

    template <class Field>
    void fields(Field field) {
      field("width", width, 4, kMostWidth);
      field("height", height, 4, kMostHeight);
      field("max_steps", max_steps, 1, 1e6);
    }
  };

  // A hexadecimal digit is a row, with the bottom one last. Its lowest bit is the left cell.
  struct Shape {
    u32 cells;

    RUNNER_FN u32 row(int y) const { return cells >> 4 * y & 15; }
    RUNNER_FN int width() const {
      return 1 + bool(cells & 0xEEEE) + bool(cells & 0xCCCC) + bool(cells & 0x8888);
    }
  };

  u32 rows[kMostHeight + 4];  // from the floor up, with a bit for each column
  u8 heights[kMostWidth], holes[kMostWidth];
  int piece, next, lines;
  bool topped_out;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {3 * params.width - 1 + 2 * kPieces},
            .observation_low = -1,
            .choices = {4 * params.width},
            .masked = true,
            .max_steps = params.max_steps,
            .picture_width = kCell * (params.width + 6),
            .picture_height = kCell * (params.height + 4)};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    for (u32& row : rows) row = 0;
    measure(params);
    piece = random.below(kPieces);
    next = random.below(kPieces);
    lines = 0;
    topped_out = false;
  }

  // An illegal action repeats a legal one: the turns wrap around, and the wall stops the piece.
  RUNNER_FN Outcome step(const Params& params, int action, Random& random) {
    const Shape shape = shape_of(piece, action / params.width % turns_of(piece));
    const int x = smaller(action % params.width, params.width - shape.width());
    int y = 0;
    for (int i = 0; i < shape.width(); ++i) y = larger(y, int(heights[x + i]));
    while (y > 0 && fits(shape, x, y - 1)) --y;
    for (int j = 0; j < 4; ++j) rows[y + j] |= shape.row(j) << x;

    const int cleared = clear_full_rows(params);
    lines += cleared;
    topped_out = rows[params.height] != 0;
    measure(params);
    piece = next;
    next = random.below(kPieces);
    return {float(cleared), topped_out};
  }

  RUNNER_FN void observe(const Params& params, float* out) const {
    const float height = float(params.height);
    for (int x = 0; x < params.width; ++x) *out++ = float(heights[x]) / height;
    for (int x = 0; x < params.width; ++x) *out++ = float(holes[x]) / height;
    for (int x = 1; x < params.width; ++x) {
      *out++ = float(clamped(heights[x] - heights[x - 1], -kMostRise, kMostRise)) / kMostRise;
    }
    for (int i = 0; i < kPieces; ++i) *out++ = i == piece;
    for (int i = 0; i < kPieces; ++i) *out++ = i == next;
  }

  RUNNER_FN void mask(const Params& params, bool* legal) const {
    for (int turns = 0; turns < 4; ++turns) {
      const int last = turns < turns_of(piece) ? params.width - shape_of(piece, turns).width() : -1;
      for (int x = 0; x < params.width; ++x) *legal++ = x <= last;
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("topped_out", topped_out);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    const auto draw_row = [&](u32 row, int left, int y, u32 colour) {
      for (int x = left; row; ++x, row >>= 1) {
        if (!(row & 1)) continue;
        canvas.rectangle(float(kCell * x + 1), float(canvas.height - kCell * (y + 1) + 1),
                         kCell - 2, kCell - 2, colour);
      }
    };
    canvas.rectangle(0, 0, float(canvas.width), float(canvas.height), 0x111318);
    for (int y = 0; y < params.height; ++y) draw_row((1u << params.width) - 1, 0, y, 0x1B1F29);
    for (int y = 0; y < params.height + 4; ++y) draw_row(rows[y], 0, y, 0x7CE2FE);
    for (int j = 0; j < 2; ++j) {
      draw_row(shape_of(piece, 0).row(j), params.width / 2 - 2, params.height + 1 + j, 0xFFC53D);
      draw_row(shape_of(next, 0).row(j), params.width + 1, params.height + 1 + j, 0x8B8D98);
    }
    canvas.number(float(kCell * (params.width + 3)), 6 * kCell, 3, u32(lines), 0xF0F0F3);
  }

 private:
  // The pieces are I, O, T, S, Z, J and L. Each turn is a quarter turn clockwise.
  static RUNNER_FN Shape shape_of(int piece, int turns) {
    constexpr u32 kShapes[kPieces][4] = {{0xF, 0x1111},
                                         {0x33},
                                         {0x27, 0x131, 0x72, 0x232},
                                         {0x63, 0x132},
                                         {0x36, 0x231},
                                         {0x17, 0x311, 0x74, 0x223},
                                         {0x47, 0x113, 0x71, 0x322}};
    return {kShapes[piece][turns]};
  }

  // How many different shapes a piece's turns give.
  static RUNNER_FN int turns_of(int piece) {
    constexpr int kTurns[kPieces] = {2, 1, 4, 2, 2, 4, 4};
    return kTurns[piece];
  }

  RUNNER_FN bool fits(Shape shape, int x, int y) const {
    u32 overlap = 0;
    for (int j = 0; j < 4; ++j) overlap |= rows[y + j] & shape.row(j) << x;
    return !overlap;
  }

  RUNNER_FN int clear_full_rows(const Params& params) {
    const int top = params.height + 4;
    int kept = 0;
    for (int y = 0; y < top; ++y) {
      if (rows[y] != (1u << params.width) - 1) rows[kept++] = rows[y];
    }
    for (int y = kept; y < top; ++y) rows[y] = 0;
    return top - kept;
  }

  // A hole is an empty cell below the top of its column. Cells above the well do not count.
  RUNNER_FN void measure(const Params& params) {
    for (int x = 0; x < params.width; ++x) {
      int top = 0, filled = 0;
      for (int y = 0; y < params.height; ++y) {
        const int cell = rows[y] >> x & 1;
        top = cell ? y + 1 : top;
        filled += cell;
      }
      heights[x] = u8(top);
      holes[x] = u8(top - filled);
    }
  }
};

using Env = Blocks;
