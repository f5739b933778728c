// What the five MinAtar games (Young and Tian, 2019) share: the grid, the parameters, sticky
// actions and the picture. No `#pragma once`: each env has its own namespace.
//
// The games make their random draws in the original's order, so that the tests can give both the
// same numbers and compare them frame by frame.

constexpr int kSide = 10, kLast = kSide - 1;

enum Action { kNothing, kLeft, kUp, kRight, kDown, kFire, kAllActions };

static RUNNER_FN int dx_of(int action) { return (action == kRight) - (action == kLeft); }
static RUNNER_FN int dy_of(int action) { return (action == kDown) - (action == kUp); }
static RUNNER_FN bool on_grid(int x) { return u32(x) < u32(kSide); }
static RUNNER_FN bool chance(Random& random, float probability) {
  return unit_float(random.bits()) < probability;
}

// A set of cells. Bit x of rows[y] is the cell (x, y), with y downward.
struct Cells {
  static constexpr int kFullRow = (1 << kSide) - 1;
  unsigned short rows[kSide];

  RUNNER_FN bool has(int x, int y) const { return rows[y] >> x & 1; }
  RUNNER_FN void add(int x, int y) { rows[y] |= 1 << x; }
  RUNNER_FN void remove(int x, int y) { rows[y] &= ~(1 << x); }

  // Bit x says whether column x has a cell.
  RUNNER_FN int columns() const {
    int any = 0;
    for (int row : rows) any |= row;
    return any;
  }

  // These three move every cell by one. A cell that leaves the grid is lost.
  RUNNER_FN void move_sideways(int dx) {
    for (auto& row : rows) row = (dx > 0 ? row << 1 : row >> 1) & kFullRow;
  }
  RUNNER_FN void move_up() {
    for (int y = 0; y < kLast; ++y) rows[y] = rows[y + 1];
    rows[kLast] = 0;
  }
  RUNNER_FN void move_down() {
    for (int y = kLast; y > 0; --y) rows[y] = rows[y - 1];
    rows[0] = 0;
  }
};

// An observation, [y, x, channel], that starts as zeros.
template <int kChannels>
struct Frame {
  u8* bytes;

  RUNNER_FN void mark(int channel, int x, int y) const {
    bytes[(y * kSide + x) * kChannels + channel] = 1;
  }
  RUNNER_FN void mark(int channel, const Cells& cells) const {
    for (int y = 0; y < kSide; ++y) {
      if (!cells.rows[y]) continue;
      u8* row = bytes + y * kSide * kChannels + channel;
      const int bits = cells.rows[y];
      for (int x = 0; x < kSide; ++x) row[x * kChannels] |= bits >> x & 1;
    }
  }
};

// Makes an env of a game's rules.
template <class Game>
struct MinAtar {
  static constexpr int kChannels = Game::kChannels, kCell = 24;

  struct Params {
    float sticky = 0.1f;
    int ramp = 1, all_actions = 0;
    int max_steps = 10000;

    template <class Field>
    void fields(Field field) {
      field("sticky", sticky, 0, 1);
      if (Game::kRamps) field("ramp", ramp, 0, 1);
      if (Game::kActions < int(kAllActions)) field("all_actions", all_actions, 0, 1);
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  Game game;
  int last_action;  // outlasts an episode, as in the original

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {kSide, kSide, kChannels},
            .observation_bytes = true,
            .choices = {params.all_actions ? int(kAllActions) : Game::kActions},
            .max_steps = params.max_steps,
            .picture_width = kCell * kSide,
            .picture_height = kCell * kSide};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    game = Game{};
    game.reset(random);
  }

  RUNNER_FN Outcome step(const Params& params, int choice, Random& random) {
    const int action = params.all_actions ? choice : Game::action(choice);
    if (!chance(random, params.sticky)) last_action = action;
    return game.step(last_action, params.ramp, random);
  }

  RUNNER_FN void observe(const Params&, u8* out) const {
    for (int i = 0; i < kSide * kSide * kChannels; ++i) out[i] = 0;
    game.show(Frame<kChannels>{out});
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    if constexpr (requires { game.statistics(report); }) game.statistics(report);
  }

  // Draws the observation. Where channels overlap, the first is on top.
  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    u8 bytes[kSide * kSide * kChannels];
    observe(params, bytes);
    canvas.rectangle(0, 0, kCell * kSide, kCell * kSide, 0x111318);
    for (int i = kSide * kSide * kChannels; i-- > 0;) {
      if (!bytes[i]) continue;
      const int x = i / kChannels % kSide, y = i / kChannels / kSide;
      canvas.rectangle(float(kCell * x + 1), float(kCell * y + 1), kCell - 2, kCell - 2,
                       Game::colour(i % kChannels));
    }
  }
};
