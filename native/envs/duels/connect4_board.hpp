// The board of both forms of Connect Four. Each env includes it in a namespace of its own.
//
// A side's discs are the bits of a word: a byte for each column, from the bottom up. No board uses
// a byte's top bit, so no line of four runs from one column into the next.

struct Connect4Board {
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

  u64 ours, theirs;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {params.rows, params.columns, 2},
            .observation_bytes = true,
            .choices = {params.columns},
            .masked = true,
            .max_steps = params.rows * params.columns,  // never reached
            .picture_width = kCell * params.columns,
            .picture_height = kCell * params.rows};
  }

  // From the top row down: whether each cell has a disc of `first`, and one of `second`.
  static RUNNER_FN void write_planes(const Params& params, u64 first, u64 second, u8* out) {
    for (int row = params.rows; row-- > 0;) {
      for (int bit = row; bit < 8 * params.columns; bit += 8) {
        *out++ = first >> bit & 1;
        *out++ = second >> bit & 1;
      }
    }
  }

  RUNNER_FN void open_columns(const Params& params, bool* out) const {
    const u64 open = playable(params);
    for (int column = 0; column < params.columns; ++column)
      out[column] = in_column(open, column) != 0;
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
};
